/* Whether ranks that no tracker sees are hung, and which cause it: a pure function of where they
 * are in Python. Its verdicts are never proofs. */
#pragma once

#include "hub/hang/judge.h"
#include "proto/python_rank.h"

/* What the verdict depends on, besides the world's ranks. */
struct python_context {
    int64_t stall_after;
    bool others_move;   /* ranks of another of the job's worlds do, and these may wait for them */
    bool absent_exited; /* a rank that no node lists has exited; otherwise it may run elsewhere */
};

/* Adds to an empty `verdict` hang.stalled, hang.waiting or nothing. `ranks` are sorted. */
void python_judge(const struct world *world, const struct python_ranks *ranks,
                  struct python_context context, struct hang_verdict *verdict);
