/* Runs rollcall-stacks. */
#pragma once

#include "lib/worker.h"
#include "proto/stacks_helper.h"

/* Finds the program. This is done at start-up, since an upgrade unlinks the daemon's own file. */
void stacks_runner_open(void);

/* Frees its path. */
void stacks_runner_close(void);

/* Starts it, as worker_run does. Read its output with stack_process_next. */
struct worker *stacks_runner_start(const struct stack_request *request, work_callback *callback,
                                   void *context);
