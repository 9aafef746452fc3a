/* Writes the summary of a hang. */
#pragma once

#include "base/ranges.h"
#include "hub/hang/waits.h"

/* The ranks whose behaviour explains the hang. */
struct culprits {
    struct ranges ranks;
    const struct collective *mismatch; /* if they are the minority in one */
    const struct page_collective *theirs, *usual;
    bool in_cycle; /* of point-to-point waits */
    /* If one send or receive explains the cycle: its rank, and the operation. */
    const struct rank_state *waiter;
    const struct page_op *message;
};

/* Writes where a rank is, such as "in MPI_Recv from rank 3". `rank` may be NULL. */
void hang_format_place(const struct world *world, const struct rank_state *rank, struct buf *out);

/* Writes "rank 2 on n3", and appends the ranks' nodes to `nodes`. */
void hang_format_ranks(const struct world *world, const struct ranges *ranks, struct names *nodes,
                       struct buf *out);

/* Writes which ranks wait, for how long and in what, and where the culprits are. */
void hang_format_explain(const struct waits *waits, const struct culprits *culprits,
                         struct buf *out);
