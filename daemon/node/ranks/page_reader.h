/* Reads a copy of a rank's page. Nothing on it is believed without a check. */
#pragma once

#include "proto/snapshot.h"

bool head_is_sound(const struct page_head *head);

/* What all its threads have done. */
struct tally {
    uint64_t progress, polls;
    const struct page_call *call; /* of a thread that is in one, if any is */
};

struct tally head_tally(const struct page_head *head);

/* Appends the rank. `known` has what the daemon knows of it: rank, still, doing, state_for and
 * flags. */
void page_append_rank(struct world *world, struct page *page, struct rank_state known);
