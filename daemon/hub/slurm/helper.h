/* Runs rollcall-slurm, the helper that links libslurm. */
#pragma once

#include "lib/worker.h"
#include "proto/retest.h"
#include "proto/slurm.h"

/* Gets the reply, which is freed afterwards; or NULL, and why there is none. */
typedef void slurm_callback(struct slurm_reply *reply, const char *error);

/* One run of the helper at a time. Start it as {0}, and cancel it with worker_cancel. */
struct slurm_call {
    struct worker *worker; /* NULL when no request is in flight */
    slurm_callback *done;
};

/* Has the helper carry out one step of a node's test. Its output is a struct retest_outcome. */
struct worker *slurm_send_retest_order(const struct retest_order *order, work_callback *done,
                                       void *context);

/* Sends the request, and calls `done` once, later. */
void slurm_call_start(struct slurm_call *call, const struct slurm_request *request, int64_t timeout,
                      slurm_callback *done);
