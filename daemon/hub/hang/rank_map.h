/* A summary of a world, with one letter for each rank. proto/rank_letters.h lists the letters. */
#pragma once

#include "proto/python_rank.h"
#include "proto/reply_watch.h"
#include "proto/snapshot.h"

/* The most letters for all of a job's worlds together. A job controls each world's size. */
#define MAX_RANK_MAP (4 * MB)

/* Sets `size`, `states` (a letter for each of the first `most` ranks) and `groups` (ranks, state
 * and text, for the largest). A rank outside tracked calls is shown as `python` has it. */
void rank_map_describe(const struct world *world, const struct python_ranks *python, int64_t most,
                       struct watched_world *out);
