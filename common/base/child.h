/* Work that may block for ever runs in a child, which is killed at a deadline (on clock_steady). */
#pragma once

#include "base/buf.h"

/* The limits and the result of one child process. */
struct child {
    int64_t deadline;
    size_t limit;      /* of the output */
    struct buf output; /* the caller frees it */
    int status;        /* as from waitpid */
};

/* What child_call runs. It writes its result to `fd`. */
typedef void child_work(void *context, int fd);

/* Calls `work` in a forked process and collects what it writes. If signal N kills it, the exit
 * status is 128 + N.
 *
 * However the work crashes, hangs or is killed, the caller is unchanged. The worker has a copy of
 * the caller's memory, and none of its descriptors or signal handlers. It is the child of a
 * supervisor that kills its process group at the end, so a worker that outlives SIGKILL is
 * inherited by init, and not by a program that the caller goes on to exec. */
int child_call(struct child *child, child_work *work, void *context);

/* Runs the program at `path`, collecting its standard output and error. */
int child_run(struct child *child, const char *path, char *const argv[], char *const env[]);
