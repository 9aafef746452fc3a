/* Where a rank's main Python thread is, and for how long it has been there. A node works this out
 * from two or more samples, and sends it with each world of a snapshot. */
#pragma once

#include "proto/codec.h"

/* In one node's snapshot. */
#define MAX_PYTHON_RANKS 1024

/* What the frames show that the thread is in. */
enum python_place {
    PYTHON_ELSEWHERE,
    PYTHON_COLLECTIVE, /* a call that waits for other ranks */
    PYTHON_IMPLICIT,   /* a call that computes, and may also wait for them, such as backward */
    PYTHON_RENDEZVOUS,
    PYTHON_LOADER,
    PYTHON_CHECKPOINT,
    PYTHON_COMPILER,
    PYTHON_DEBUGGER,
    PYTHON_SERVER, /* an event loop that has nothing to do, as in a server or a notebook */
};

/* What it has done between the latest samples. */
enum python_motion {
    PYTHON_MOVES,  /* it makes progress, or may */
    PYTHON_SLEEPS, /* it stays in one place, and uses almost no CPU time */
    PYTHON_SPINS,  /* it stays in one place and uses a CPU, as a wait for NCCL or a GPU does */
};

/* A line of the user's own code. `file` is empty if there is none. */
struct python_line {
    char file[256];
    char function[64];
    int number;
};

/* One rank. */
struct python_rank {
    int rank;
    enum python_place place;
    enum python_motion motion;
    int64_t still;             /* for how long it has not moved */
    char call[64];             /* the library's call that it is in, such as "barrier" */
    struct python_line line;   /* the innermost line of the user's */
    int64_t callers;           /* a hash of `call` and all the user's frames */
    int worker_pid;            /* the data loader's worker that is fetching, or 0 */
    struct python_line worker; /* where that is */
    int sleeper;               /* the process whose file is to be looked up, or 0 */
    char *blocked_on;          /* that file, with its mount */
};

/* The ranks of one world. Start it as {0}. */
struct python_ranks {
    struct python_rank *at;
    size_t count;
};

/* The table of struct python_rank. */
extern const struct schema python_rank_schema;

/* Whether the rank stays in a call that waits for other ranks. */
bool python_rank_waits(const struct python_rank *rank);

/* Sorts the ranks by number. */
void python_ranks_sort(struct python_ranks *ranks);

/* One of the sorted ranks by its number, or NULL. */
const struct python_rank *python_ranks_find(const struct python_ranks *ranks, int64_t number);
