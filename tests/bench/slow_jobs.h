/* Simulated parallel jobs, whose pages are sampled and summarized by the daemon's own code. */
#pragma once

#include "job/straggler.h"

/* The kinds of job. Those before SHAPE_BALANCED have a straggler. */
enum job_shape {
    SHAPE_SLOW_RANK,
    SHAPE_SLOW_NODE,
    SHAPE_SLOW_MODULE,
    SHAPE_LATE_ONSET, /* a rank is slow for the last 30 s */
    SHAPE_BALANCED,
    SHAPE_IDLE_MASTER,
    SHAPE_BUSY_MASTER,
    SHAPE_BROADCASTING_MASTER,
    SHAPE_SERIAL_START,
    SHAPE_PIPELINE,         /* one way, with any stage slow */
    SHAPE_TWO_WAY_PIPELINE, /* with the last stage slow */
    SHAPE_COUNT
};

/* A job. The caller sets the members down to `noise`. */
struct slow_job {
    enum job_shape shape;
    uint64_t seed;
    int size, ranks_per_node;
    int64_t duration, period_us; /* of the job, and of one iteration */
    double slowdown;             /* 1.25 for a quarter slower */
    double communication;        /* the share of an iteration in which all ranks wait */
    double noise;                /* how much a rank's work varies; a third of that is lasting */

    struct range slow; /* the ranks that have more work */
    struct node_timings world;
    struct step_timing *timings;
    struct names names;
};

/* Draws a job of this shape and size. */
struct slow_job slow_job_random(enum job_shape shape, int size, uint64_t seed);

/* Runs the job, and fills the remaining members. A module has two nodes. */
void slow_job_run(struct slow_job *job);

/* Frees what slow_job_run made. */
void slow_job_free(struct slow_job *job);
