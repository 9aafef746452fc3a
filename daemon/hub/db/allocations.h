/* The running batch jobs that hold more than the node of their script. A job stays here until its
 * step is deleted if its end is never reported, so only that node knows whether it still runs. */
#pragma once

#include "proto/step_report.h"

/* One such job. It borrows its texts. */
struct allocation {
    int64_t job, restart, uid, generation;
    const char *host; /* where its script runs */
    const char *nodes;
};

/* Adds or removes the job of a batch step's report. Call it inside a transaction. */
void db_allocation_update(int64_t step_key, const struct step_report *report);

/* Visits all of them. */
void db_allocations_each(void (*visit)(const struct allocation *allocation, void *context),
                         void *context);
