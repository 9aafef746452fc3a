/* Runs rollcall-slurm, the helper that links libslurm. */
#pragma once

#include "lib/worker.h"
#include "proto/json.h"

/* Runs it for at most `limit`. `done` gets no context. */
struct worker *slurm_run(json_object *question, int64_t limit, work_callback *done);

/* Calls `done` later, once, with the reply or with why there is none. One runs at a time. */
void slurm_ask(json_object *question, void (*done)(json_object *reply, const char *error));

/* Whether slurm_ask() has a request in flight. */
bool slurm_is_busy(void);

/* Cancels that request. */
void slurm_close(void);
