/* Finds failures of the site's Prolog and Epilog in slurmd's log. */
#pragma once

#include <stdio.h>

#include "base/text.h"

struct script_failure {
    bool found;   /* a failure at or after the given time */
    bool undated; /* a failure whose time cannot be read, because of the LogTimeFormat */
    char summary[128];
};

/* Reads the rest of `log`, and notes in `failure` the last one logged at or after `since`. The
 * log is slurmd's own file, or the output of journalctl -o short-unix. Times are on the wall
 * clock; `now` gives the year where the log has none. */
void slurmd_log_search(FILE *log, int64_t since, int64_t now, struct script_failure *failure);

/* Expands %n and %h in SlurmdLogFile. The caller frees the result. */
char *slurmd_log_path(const char *pattern, const char *node, const char *host);
