/* A hang in words. */
#pragma once

#include "base/ranges.h"
#include "hang/waits.h"

/* Those whose behaviour explains the rest. */
struct culprits {
    struct ranges ranks;
    const struct turn *mismatch; /* if they are the minority in one */
    const struct page_turn *theirs, *usual;
    bool in_cycle; /* of point-to-point waits */
};

/* "in MPI_Recv from rank 3", "asleep outside MPI". `rank` may be NULL. */
void words_place(const struct world *world, const struct seen_rank *rank, struct buf *out);

/* "rank 2 on n3". Also appends their nodes. */
void words_ranks(const struct world *world, const struct ranges *ranks, struct names *nodes,
                 struct buf *out);

/* Who waits, for how long and in what; and where the culprits are. */
void words_explain(const struct waits *waits, const struct culprits *culprits, struct buf *out);
