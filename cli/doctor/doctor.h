/* rollcall doctor: checks Rollcall's own installation. It changes nothing, and needs neither root
 * nor anything to be running. */
#pragma once

#include "cli/lib/command.h"

/* Runs every check, and puts "host", "checks" and "findings" in the call's result. */
void doctor_run(struct invocation *call);
