/* What the hang analysis knows of each communication library: its calls, and its words. */
#pragma once

#include "proto/snapshot.h"

/* Starts the name of a world of kind PAGE_NCCL. */
#define NCCL_WORLD_PREFIX "nccl-"

/* One library. */
struct library {
    const char *name;
    const struct call_row *calls; /* the first row stands for an unknown call */
    size_t call_count;
    bool queues_calls;                     /* they return at once, and run later on a GPU */
    const char *outside;                   /* where a rank is that is in no call */
    const char *init;                      /* the call that starts it */
    const char *finished, *aborted, *dead; /* where a rank is that has ended in each way */
    const char *cycle_advice;              /* for a cycle of sends and receives */
    const char *inside_advice;             /* for a stall that no rank is missing from */
};

/* The library of an enum page_kind. A later tracker's kind gets MPI. */
const struct library *library_of(int64_t kind);

/* The library whose calls the world's ranks make. */
const struct library *world_library(const struct world *world);

/* The row of one of the world's calls. A later tracker's call gets the row of an unknown one. */
const struct call_row *world_call(const struct world *world, unsigned call);
