/* Plans a sweep over job sizes, and explains how the failure rate depends on size and nodes. */
#pragma once

#include "cli/hunt/node_set.h"
#include "finding/finding.h"

/* The job sizes, in nodes. */
struct sweep_sizes {
    int64_t first, last, step;
};

/* Appends `repeat` trials of each size. Rounds alternate between adjacent and shuffled nodes. */
void sweep_plan(const struct node_set *node_set, struct sweep_sizes sizes, int64_t repeat,
                uint64_t seed, struct trials *trials);

/* Wilson's 95% interval for a rate. */
struct interval {
    double low, high;
} sweep_interval(size_t failures, size_t runs);

/* Appends the one explanation that fits best, if one clearly does. */
void sweep_conclude(const struct node_set *node_set, const struct trials *trials,
                    struct findings *out);
