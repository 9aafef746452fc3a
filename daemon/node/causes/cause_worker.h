/* One measurement of the node's ranks, which runs in a worker. Private to this folder. */
#pragma once

#include "node/ranks/rank_table.h"

/* What the worker prints: each step's causes. */
struct measurement {
    struct measured_step {
        int64_t stepd;
        struct slow_causes causes;
    } * at;
    size_t count;
};

/* The table of a measurement. */
extern const struct schema measurement_schema;

/* Whether the entry is a live rank whose waiting is known from its page. */
bool cause_is_watched(const struct rank *rank);

/* Measures the watched ranks, and prints a struct measurement. */
void cause_worker_run(void *context);
