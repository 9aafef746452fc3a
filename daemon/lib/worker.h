/* Runs work that may block in a child process, while the event loop goes on. The child's input and
 * output are memfds, which cannot fill up and block either side. */
#pragma once

#include <sys/resource.h>

#include "lib/service.h"

struct worker;

/* A worker's result. It is valid only during the callback. */
struct work_done {
    struct buf output;   /* the child's standard output */
    const char *errors;  /* the last line of its standard error */
    const char *failure; /* why it has no exit status: it timed out or never started; or NULL */
    int status;          /* as from waitpid; -1 with `failure` */
};

/* Whether the child exited with status 0. */
static inline bool work_succeeded(const struct work_done *done)
{
    return done->status == 0;
}

/* Called once from the event loop, unless the worker is cancelled. The worker is already freed. */
typedef void work_callback(void *context, const struct work_done *done);

/* Runs a program, and kills it after `timeout`. A failure to start it is given to the callback. */
struct worker *worker_run(struct service *service, char *const argv[], const char *input,
                          int64_t timeout, work_callback *callback, void *context);

/* Forks and calls `work`, which writes to standard output. The child holds no other descriptor. */
struct worker *worker_call(struct service *service, void (*work)(void *context), int64_t timeout,
                           work_callback *callback, void *context);

/* In such a child: leaves the CPU to more urgent work, such as a drain's. */
static inline void worker_lower_priority(void)
{
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + 10);
}

/* Kills the child and frees the worker, without the callback. Accepts NULL. */
void worker_cancel(struct worker *worker);
