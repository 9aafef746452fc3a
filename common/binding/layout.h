/* Where ranks sit, as JSON and as the map that Open MPI's users know: [BB/../..][../../..]. */
#pragma once

#include "api/json.h"
#include "binding/binding.h"

/* Appends a rank's `rank` and `cpus` to a list of seats; once observed, also `threads`, `busy` and
 * `waited_percent`. */
void seat_append(json_object *seats, const struct placed_rank *rank);

/* Adds a node to a list of layouts: to an earlier one if it has the same shape and masks. `shape`
 * is from machine_shape. Finish the list once all are in. */
void layouts_add(json_object *layouts, const char *node, const char *shape, json_object *seats);
void layouts_finish(json_object *layouts);

/* Each line starts with `prefix`. Past `most` rows, it says how many are left out. */
void layouts_render(json_object *layouts, const char *prefix, size_t most, struct buf *out);
