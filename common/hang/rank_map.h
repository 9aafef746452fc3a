/* A world at a glance: one character for each rank. */
#pragma once

#include "proto/json.h"
#include "proto/snapshot.h"

/* Ranks, of all of a job's worlds together: each world says itself how large it is. */
#define MAX_RANK_MAP (4 * MB)

struct symbol {
    char letter;
    const char *meaning;
};

/* From the least to the most telling. */
extern const struct symbol symbols[];
extern const size_t symbol_count;

/* Sets `size`, `states` (a letter for each of the first `most` ranks) and `groups` (ranks, state
 * and text, for the largest). */
void rank_map_to_json(const struct world *world, int64_t most, json_object *object);

/* The most telling of some letters. */
char rank_map_fold(const char *letters, size_t count);
