/* The survey of the node's ranks. It takes seconds and reads files that can block, so it runs in a
 * worker. Private to this folder. */
#pragma once

#include "binding/allocation.h"
#include "binding/gpu_binding.h"
#include "node/steps/step_table.h"

/* What is kept of each step. */
struct step_placement {
    struct cpu_allocation allocation;
    struct ranges cpus, job_cpus;   /* the allocation's CPUs, once the step has launched */
    bool threads_as_cores;          /* as in struct placement */
    struct asked asked;             /* owns its text */
    int64_t crowded_since;          /* when surveys began to find too many busy processes, or 0 */
    int64_t ranks_since;            /* when new ranks last started */
    int64_t survey_at;              /* when the next survey is due, or 0 */
    int64_t request, request_begun; /* the hub's latest request, and the latest that has a survey */
    struct gpu_allocation gpus;
    struct gpu_history gpu_history;
    int64_t gpu_shared_since; /* when surveys began to find ranks piled on a GPU, or 0 */
};

/* Watches the ranks for `*window`, an int64_t of milliseconds, and prints
 * {"worlds": [{job, restart, step, seats, findings}]}. It does not free what it allocates. */
void survey_worker_run(void *window);
