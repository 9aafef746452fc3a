/* A hang in words. */
#pragma once

#include "base/ranges.h"
#include "hang/waits.h"

/* Those whose behaviour explains the rest. */
struct culprits {
    struct ranges ranks;
    const struct collective *mismatch; /* if they are the minority in one */
    const struct page_collective *theirs, *usual;
    bool in_cycle; /* of point-to-point waits */
};

/* "in MPI_Recv from rank 3", "asleep outside MPI". `rank` may be NULL. */
void hang_format_place(const struct world *world, const struct rank_state *rank, struct buf *out);

/* "rank 2 on n3". Also appends their nodes. */
void hang_format_ranks(const struct world *world, const struct ranges *ranks, struct names *nodes,
                       struct buf *out);

/* Who waits, for how long and in what; and where the culprits are. */
void hang_format_explain(const struct waits *waits, const struct culprits *culprits,
                         struct buf *out);
