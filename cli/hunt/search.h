/* Finds the nodes that make a program fail, by running it on some and not on others. It runs
 * nothing itself, so a simulation can drive it. */
#pragma once

#include "cli/hunt/node_set.h"
#include "finding/finding.h"

/* A fault that shows less often than this may be missed. */
#define RAREST_FAULT 0.3

/* What a hunt found. */
enum conclusion { HUNT_UNFINISHED, HUNT_FOUND, HUNT_NOWHERE, HUNT_EVERYWHERE, HUNT_NEEDS_MANY };

/* A node, a pair or a module that makes the program fail. */
struct culprit {
    struct ranges nodes;
    bool together; /* they fail only together; otherwise each fails */
};

/* One search. Set the members before the blank line, and zero the rest. */
struct hunt {
    const struct node_set *node_set;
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

/* Runs trials until it reaches a conclusion, is interrupted or has used its budget. */
void hunt_search(struct hunt *hunt);

/* Frees the trials and the culprits. */
void hunt_free(struct hunt *hunt);

/* Whether a trial on these nodes has the culprit in it. */
bool culprit_is_in(const struct culprit *culprit, const struct ranges *nodes);

/* Appends the conclusion as findings. */
void hunt_findings(const struct hunt *hunt, struct findings *out);
