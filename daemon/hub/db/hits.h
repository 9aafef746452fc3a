/* The jobs that were running on a node when it failed. Like the history, they are kept for ever.
 * The same table has the jobs that a node slowed, under the code slow.straggler, for `keep`. */
#pragma once

#include "finding/finding.h"
#include "ipc/step.h"

/* Records that the step's job was hit on this node, once for each run, node and code. `notice` is
 * as in job/node_failure.h. Call it inside a transaction. */
void db_hit_add(const struct step *step, const char *node, const struct finding *notice);

/* Records that the job's other ranks waited for this node. `explained` if it had a cause outside
 * the job. Call it inside a transaction. */
void db_slow_job_add(const struct step *step, const char *node, bool explained);

/* Visits the jobs that a node has slowed since then. An array counts once, under its own id. */
void db_slow_jobs_each(int64_t since,
                       void (*visit)(const char *node, int64_t job, int64_t uid, int64_t time,
                                     void *context),
                       void *context);

/* Deletes up to `most` of those from before then. */
void db_slow_jobs_prune(int64_t before, int64_t most);
