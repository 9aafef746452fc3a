/* Where a step's time and resources went, in the replies of /v1/why and /v1/untold. */
#pragma once

#include "proto/reply.h"

/* A rank that waits much less than the others. */
struct slowest_rank {
    int64_t rank;
    char *node;
    int64_t percent;
};

/* The time that ranks spent waiting in MPI or NCCL. */
struct waiting_use {
    char *library;
    int64_t duration, size, sampled_ranks, percent, median_percent;
    struct {
        struct slowest_rank *at;
        size_t count;
    } slowest;
    char *map;
    int64_t ranks_per_cell;
};

/* The use of the allocated cores. */
struct cpus_use {
    int64_t duration, nodes, cores, percent, idle_cores;
};

/* The use of the requested GPUs. */
struct gpus_use {
    int64_t requested, idle;
    char *idle_nodes;
};

/* The peak of the fullest node. */
struct memory_use {
    char *node;
    int64_t peak_bytes;
    int64_t requested_bytes;
};

/* A part that was not measured is zeroed. With no `lines`, all are. */
struct performance {
    struct names lines; /* the same, for people */
    struct waiting_use waiting;
    struct cpus_use cpus;
    struct gpus_use gpus;
    struct memory_use memory;
};
DECLARE_TABLE(performance)
