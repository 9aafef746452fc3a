/* Whether a world is hung, and which ranks cause it: a pure function of one snapshot. */
#pragma once

#include "finding/finding.h"
#include "proto/snapshot.h"

/* After this long, a wait for a rank that is busy becomes a warning. */
#define LONG_WAIT HOUR

/* The timeouts after which a stall, and a late MPI_Init, become failures. */
struct hang_limits {
    int64_t stall_after, check_in;
};

/* The result of the analysis. */
struct hang_verdict {
    struct findings findings; /* at most one */
    /* Nonzero for a deadlock or a dead rank, which counts only if a later snapshot gives the same.
     */
    uint64_t proof;
    int64_t age; /* how long the ranks have waited */
    /* If the ranks have waited for `stall_after`, but another has been still for less: the rest. */
    int64_t stalls_in;
};

/* Fills `verdict`. With `with_proof` false, it describes the waits and never claims a deadlock. */
void hang_judge(const struct world *world, struct hang_limits limits, bool with_proof,
                struct hang_verdict *verdict);

/* Whether the world is suspended, under a debugger, or has ended. */
bool hang_is_paused(const struct world *world);
