/* Finds the nodes that make a program fail, by running it on some and not on others. docs/hunt.md
 * explains the search. It runs nothing itself, so a simulation can drive it. */
#pragma once

#include "cli/hunt/node_set.h"
#include "finding/finding.h"

/* A fault that shows less often than this may be missed. */
#define RAREST_FAULT 0.3

enum conclusion { HUNT_UNFINISHED, HUNT_FOUND, HUNT_NOWHERE, HUNT_EVERYWHERE, HUNT_NEEDS_MANY };

struct culprit {
    struct ranges nodes;
    bool together; /* they fail only together; otherwise each fails */
};

/* Set those up to the blank line, and zero the rest. */
struct hunt {
    const struct node_set *field;
    uint64_t min_nodes;
    double confidence;
    size_t budget; /* of trials */
    trial_runner *run;
    void *context;

    enum conclusion conclusion;
    struct trials trials;
    struct {
        struct culprit *at; /* confirmed only by HUNT_FOUND */
        size_t count;
    } culprits;
    bool flaky, stopped;
    int cleared; /* suspects that would not fail again */
    struct ranges all, good;
};

void hunt_search(struct hunt *hunt);
void hunt_free(struct hunt *hunt);

/* Whether a trial on these nodes has the culprit in it. */
bool culprit_is_in(const struct culprit *culprit, const struct ranges *nodes);

/* Appends what was concluded. */
void hunt_findings(const struct hunt *hunt, struct findings *out);
