/* The runs that Rollcall has decided to requeue. Each points to its entry in the history, which has
 * the outcome. Like the history, they are kept for ever. */
#pragma once

#include "ipc/step.h"

/* The verb of a requeue in the history. */
#define ACTION_REQUEUE "requeue"

/* Records the decision on the batch step's run. Call it inside a transaction. */
void db_requeue_add(const struct step *script, int64_t action);

/* How many earlier runs of the job Rollcall has requeued. One with an unknown outcome counts. */
int64_t db_requeues_before(const struct step *script);

/* Whether Slurm has requeued this run at Rollcall's request. */
bool db_requeue_is_done(int64_t job, int64_t uid, int64_t generation);

/* Visits the batch steps of the runs that have had trouble since then. */
void db_troubled_scripts_each(int64_t since, void (*visit)(int64_t key));
