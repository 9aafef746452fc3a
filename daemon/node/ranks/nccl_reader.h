/* Reads a page of kind PAGE_NCCL. The job can write to the page, so every field is validated. */
#pragma once

#include "proto/snapshot.h"

/* Appends the rank to a world of that kind, with the latest calls on each of its communicators.
 * `page` is a descriptor, and `known` has what the daemon knows of the rank: rank, progress, still,
 * state, state_for, flags. */
void nccl_append_rank(struct world *world, int page, struct rank_state known);
