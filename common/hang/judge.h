/* Is this world hung, and who holds it up? A pure function of one snapshot. */
#pragma once

#include "finding/finding.h"
#include "proto/snapshot.h"

/* Ranks that wait for one that works are told of it once, after this. */
#define LONG_WAIT HOUR

struct hang_limits {
    int64_t stall_after, check_in;
};

struct hang_verdict {
    struct findings findings; /* at most one; a `fail` or a `warn` is to be told */
    /* Nonzero for a deadlock or a dead rank, which holds only if a later snapshot gives the same.
     */
    uint64_t proof;
    int64_t age;
};

/* With `with_proof` false, it says what is seen without calling it a deadlock. */
void hang_judge(const struct world *world, struct hang_limits limits, bool with_proof,
                struct hang_verdict *verdict);

/* Suspended, with all its ranks stopped; or under a debugger; or over. */
bool hang_is_paused(const struct world *world);
