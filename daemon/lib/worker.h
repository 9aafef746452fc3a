/* Work that may block runs in a child, while the event loop goes on. Its input and output are files
 * in memory, which cannot fill up and block either side. */
#pragma once

#include "lib/service.h"

struct worker;

/* Called later, once, unless the worker is cancelled. `failure` is NULL if the child ended by
 * itself; `errors` is the last line of its standard error. */
struct work_done {
    struct buf output;
    const char *errors, *failure;
};

typedef void work_callback(void *context, const struct work_done *done);

/* Runs a program. NULL if there is no memory. */
struct worker *worker_run(struct service *service, char *const argv[], const char *input,
                          int64_t limit, work_callback *callback, void *context);

/* Forks, and calls `work`, which writes to standard output. The child holds no other descriptor. */
struct worker *worker_call(struct service *service, void (*work)(void *context), int64_t limit,
                           work_callback *callback, void *context);

/* Kills it, without the callback. Accepts NULL. */
void worker_cancel(struct worker *worker);
