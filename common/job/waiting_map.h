/* The heat map of a world's ranks: a digit for the tenths of its time that each rank has waited. */
#pragma once

#include "job/straggler.h"

/* The cell of a rank that has not been sampled. */
#define WAITING_UNKNOWN '-'

/* Returns a cell for each of the first `most` ranks, or NULL if none has been sampled. With
 * `recent` it covers the recent series, and otherwise the whole run. The caller frees it. */
char *waiting_map_make(const struct node_timings *world, bool recent, int64_t most);

/* The cell that stands for several: the lowest digit, since a slow rank waits least. */
char waiting_map_fold(const char *cells, size_t count);
