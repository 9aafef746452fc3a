/* Decodes a copy of a rank's page. The job can write to the page, so every field is validated. */
#pragma once

#include "proto/snapshot.h"

/* Whether the head has this version, and a possible rank and phase. */
bool head_is_valid(const struct page_head *head);

/* The counters of all of a rank's threads. */
struct head_totals {
    uint64_t progress, polls;
    const struct page_call *call; /* of a thread that is in one, if any is */
};

/* Sums the threads' counters. */
struct head_totals head_totals(const struct page_head *head);

/* Appends the rank. `known` has what the daemon knows of it: rank, still, state, state_for and
 * flags. */
void page_append_rank(struct world *world, struct page *page, struct rank_state known);
