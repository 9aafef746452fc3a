/* Work that may block for ever runs in a child, which is killed at a deadline (on clock_steady). */
#pragma once

#include "base/buf.h"

struct child {
    int64_t deadline;
    size_t limit; /* of the output */
    /* For child_call: saves copying a large process. The work must write only at its end, change
     * nothing that the caller uses, and the caller must have no other thread. */
    bool shares_memory;
    struct buf output; /* the caller frees it */
    int status;        /* as from waitpid */
};

/* Forks and calls `work`, collecting what it writes to `fd`. The child gets a process group of its
 * own, so that what it starts is killed with it. */
int child_call(struct child *child, void (*work)(void *context, int fd), void *context);

/* Runs the program at `path`, collecting its standard output and error. */
int child_run(struct child *child, const char *path, char *const argv[], char *const env[]);
