/* The ranks' placement as JSON, and as the map that Open MPI's users know: [BB/../..][../../..]. */
#pragma once

#include "binding/binding.h"
#include "proto/reply_binding.h"

/* Appends a rank's `rank` and `cpus` to a list of entries; once observed, also `threads`, `busy`
 * `waited_percent` and `gpus`, and the flags `script` and `incomplete` where they apply. The daemon
 * adds `findings` to an entry while they are not yet confirmed. */
void placement_append(json_object *entries, const struct placed_rank *rank);

/* What lists of entries show, added up. Start it as {0}. */
struct placement_summary {
    size_t ranks;      /* entries of ranks */
    size_t scripts;    /* entries that stand for a step's processes outside any rank */
    size_t on_gpus;    /* entries with a GPU */
    bool busy;         /* a survey saw some busy thread */
    bool inconclusive; /* a survey was cut short, or found a fault that is not yet confirmed */
};

/* Adds a list of entries, which may be NULL, to the summary. */
void placement_summarize(json_object *entries, struct placement_summary *summary);

/* Returns the entries to keep after a survey, or NULL if there are none: the latest, and the old
 * ones of ranks or of a script that it no longer saw. The caller drops the list. */
json_object *placement_merge(json_object *old, json_object *latest);

/* Whether a list of entries, which may be NULL, holds a rank. */
bool placement_has_ranks(json_object *entries);

/* Appends binding.ok, unless `found` has another verdict or the entries give no grounds for it. */
void placement_approve(const struct placement_summary *summary, struct findings *found);

/* Adds a node to a list of layouts: to an earlier one if it has the same shape, masks and GPUs.
 * `shape` is from machine_shape. */
void layouts_add(struct layouts *layouts, const char *node, const char *shape,
                 json_object *entries);

/* Folds the nodes of each layout. Call it after the last layouts_add. */
void layouts_finish(struct layouts *layouts);

/* Draws the layouts, each line after `prefix`. Past `most` rows, it says how many are left out. */
void layouts_render(const struct layouts *layouts, const char *prefix, size_t most,
                    struct buf *out);
