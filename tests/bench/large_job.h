/* The state of the ranks of a made-up job of any size, as rollcalld would read it from their pages.
 *
 * The MPI ranks exchange halos with six neighbours in a grid, and have four communicators. The NCCL
 * ranks have four too: the world, their node, their place on all nodes, and a pair for a pipeline.
 */
#pragma once

#include "proto/snapshot.h"

/* What the ranks are in. All but the odd rank wait. */
enum job_shape {
    JOB_SERIAL,  /* healthy: the odd rank computes, and has not reached a collective */
    JOB_SKIPPED, /* it skips a collective. In MPI it receives; in NCCL it calls the next. */
    JOB_HALO,    /* MPI: it enters a collective early. The others wait for their neighbours. */
    JOB_SHAPES
};

/* The job, at one moment. */
struct large_job {
    enum page_kind kind;
    enum job_shape shape;
    int32_t nodes, per_node;
    uint32_t iteration;
    uint32_t still; /* for how long no rank has made progress */
};

/* The number of the odd rank. */
int32_t large_job_odd_rank(const struct large_job *job);

/* Fills an empty world with one node's ranks. */
void large_job_share(const struct large_job *job, int32_t node, struct world *share);
