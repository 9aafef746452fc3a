/* How a program's failure rate grows with its size, and why. */
#pragma once

#include "cli/hunt/node_set.h"
#include "finding/finding.h"

struct sweep_sizes {
    int64_t first, last, step;
};

/* Appends `repeat` trials of each size, on nodes that rotate: in turn neighbours, and scattered. */
void sweep_plan(const struct node_set *field, struct sweep_sizes sizes, int64_t repeat,
                uint64_t seed, struct trials *trials);

/* Wilson's 95% interval for a rate. */
struct interval {
    double low, high;
} sweep_interval(size_t failures, size_t runs);

/* Appends the one explanation that fits best, if one clearly does. */
void sweep_conclude(const struct node_set *field, const struct trials *trials,
                    struct findings *out);
