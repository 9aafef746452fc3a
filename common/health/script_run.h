/* Runs one of the site's commands, in a probe's child. */
#pragma once

#include "health/probe.h"

struct script_answer {
    int status;     /* as from waitpid */
    char line[240]; /* its first line of output */
};

/* A probe_work that fills a script_answer. At the timeout it kills all that the command started,
 * and returns -ETIME. It returns -EPERM for a program that other users could rewrite. */
int script_run(int root, const char *command, int64_t timeout, void *answer);
