/* The jobs that were running on a node when it failed. Like the history, they are kept for ever.
 * The same table has the jobs that a node slowed, under the code slow.straggler, for `keep`. */
#pragma once

#include "finding/finding.h"
#include "ipc/step.h"

/* Records that the step's job was hit on this node, once for each run, node and code. `notice` is
 * as in job/node_failure.h. Call it inside a transaction. */
void db_hit_add(const struct step *step, const char *node, const struct finding *notice);

/* One run of a job that one fault hit on one node. It borrows its texts. */
struct hit {
    int64_t job, uid, generation, array_job, array_task;
    const char *node, *code, *summary;
    int64_t time;  /* when the hub learned of the fault */
    bool affected; /* false if the fault is of a GPU that the job does not hold */
};

/* Gets each hit in turn. */
typedef void hit_visitor(const struct hit *hit, void *context);

/* Visits the hits from `since` to `until`, both included, the oldest first. `node` is NULL for all
 * nodes. To name jobs to a reader, use cluster/hit_list.h. */
void db_hits_each(const char *node, int64_t since, int64_t until, hit_visitor *visit,
                  void *context);

/* Visits the hits of one run of a job, oldest first. `job` is the id that it is stored under. */
void db_hits_of_run(int64_t job, int64_t uid, int64_t generation, hit_visitor *visit,
                    void *context);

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
