/* A made-up month of jobs on 1,000 nodes, and how well its bad places are found.
 * tests/bench/README.md describes it. */
#pragma once

#include "hub/suspects/suspects.h"

/* A place is a node or a module. Each node of a finding counts as named, even where the finding
 * says that only one of them may be at fault. */
struct score {
    size_t jobs, failed;
    size_t bad, named, right;
    int64_t slowest; /* of suspects_find */
};

/* Adds one month to the score. */
void month_score(uint64_t seed, bool healthy, struct score *score);
