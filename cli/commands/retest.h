/* rollcall resume --test. */
#pragma once

#include "cli/lib/command.h"

/* Has the hub test the nodes, and waits for the results. */
void retest_run(struct invocation *call);

/* Prints which nodes passed, and which were in service. The findings have the rest. */
void retest_show(const struct invocation *call);
