/* Finds the nodes that hold several users' jobs back more often than other nodes do. It is a pure
 * function of the jobs' records. */
#pragma once

#include "hub/suspects/suspects.h"

/* A job whose other ranks waited for those on one node. */
struct slow_job {
    size_t node; /* in the cluster */
    int64_t job; /* an array's id for each of its tasks */
    int64_t uid, time;
};

/* A list of them, in which a job is once for each node. */
struct slow_jobs {
    struct slow_job *at;
    size_t count;
};

/* Appends node.suspect for each such node. `outcomes` tell how many jobs each node has run. Jobs
 * from before a node's repair, or more than EVIDENCE_FRESH ago, are ignored. Sorts `slow`. */
void slow_nodes_judge(struct slow_jobs *slow, const struct outcomes *outcomes,
                      const struct cluster *cluster, int64_t now, struct findings *out);
