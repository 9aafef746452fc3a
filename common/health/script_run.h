/* Runs one of the site's commands, in a probe's child. */
#pragma once

#include "health/probe.h"

/* The answer has its status and its first line of output. The error is -ETIME at the timeout, when
 * all that it started is killed, and -EPERM for a program that other users could rewrite. */
void script_run(int root, const char *command, int64_t timeout, struct probe_answer *answer);
