/* What can be seen, from outside, of the processes that are making no MPI call.
 *
 * Each node lists its own in a snapshot. The hub merges those that are alike, for `rollcall why`.
 */
#pragma once

#include "proto/codec.h"
#include "proto/reply_why.h"
#include "proto/snapshot.h"

#define MAX_OBSERVATIONS 8 /* kinds for one step; the processes of further kinds are left out */
#define MAX_ALL_OBSERVATIONS ((size_t)MAX_OBSERVATIONS * MAX_STEPS_SHOWN)

/* Processes of one step that are all doing the same. */
struct observation {
    int64_t job, step;
    enum process_state state;
    bool does_io;
    int64_t duration;    /* the least that any of them has been doing so */
    char waits_in[160];  /* for sleepers, such as "python3 waits in futex"; may be empty */
    struct ranges ranks; /* empty for a script, or for mpirun's agents */
    struct names nodes;
};

/* A list in which no two are alike. */
struct observations {
    struct observation *at;
    size_t count;
};

/* The table of an observation, without its `nodes`. */
extern const struct schema observation_schema;

/* Merges a copy of `added` into the list. */
void observations_add(struct observations *list, const struct observation *added);

/* Merges in those of a node's snapshot. */
void observations_merge(struct observations *list, const struct observations *added, char *node);

/* Appends those of one step to a list in the hub's reply, each with its summary. */
void observations_describe(const struct observations *list, int64_t job, int64_t step,
                           struct activities *out);

/* Frees the list's memory, and empties it. */
void observations_free(struct observations *list);
