/* The same thing on 640 nodes is one finding. Start a merge as {0}, add what each node found, and
 * finish it. */
#pragma once

#include "base/hostlist.h"
#include "finding/finding.h"

struct merge_group {
    struct names nodes;
    struct names word_for_word; /* those whose summary equals the first one's */
    struct ranges ranks;
};

struct merge {
    struct findings firsts;
    struct {
        struct merge_group *at;
        size_t count;
    } groups;
};

void merge_add(struct merge *merge, const char *node, const struct finding *finding);

/* Appends the merged findings to `out`, each with its place, and frees the merge. `examined` is how
 * many nodes were looked at, or 0 to say nothing of the others. */
void merge_finish(struct merge *merge, size_t examined, struct findings *out);

/* Names the place in one node's findings. */
void merge_one_node(const struct findings *found, const char *node, struct findings *out);
