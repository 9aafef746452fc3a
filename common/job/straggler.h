/* Finds the ranks that hold a parallel job back: those that wait much less than the rest.
 *
 * It is a pure function of the nodes' timing summaries, and takes time linear in the ranks.
 */
#pragma once

#include "proto/slow_cause.h"
#include "proto/timing.h"

/* The most stragglers that are returned for one world, the costliest first. */
#define MAX_STRAGGLERS 8

/* One node's summary. All members are borrowed. */
struct node_timing {
    const char *node;
    const char *module; /* NULL if the node is in none */
    const struct step_timing *timing;
    const struct slow_causes *causes; /* may be NULL */
};

/* The summaries of one world. */
struct node_timings {
    struct node_timing *at;
    size_t count;
    bool running; /* only then is the recent series judged */
};

/* The slow ranks of one node, or of several nodes of one module. */
struct straggler {
    struct ranges ranks;
    struct names nodes;
    const char *module; /* borrowed; NULL unless it has several nodes */
    int64_t lost;       /* percent of the time that the others wait, beyond what these ranks do */
    int64_t waiting;    /* percent of the time that these ranks wait */
    int64_t duration;   /* of the windows that were judged */
    bool recent;        /* it shows in the recent series, and not over the whole run */
};

/* A list of stragglers. Start it as {0}. */
struct stragglers {
    struct straggler *at;
    size_t count;
};

/* Fills an empty list with the stragglers of one world. */
void stragglers_find(const struct node_timings *world, struct stragglers *out);

/* Appends slow.straggler as the program's own imbalance: info, with the blame on the job. */
struct finding *straggler_describe(const struct straggler *straggler,
                                   const struct node_timings *world, struct findings *out);

/* Frees the list's memory, and empties it. */
void stragglers_free(struct stragglers *list);
