/* Merges findings that many nodes report into one each. Start a merge as {0}, add what each node
 * found, and finish it. */
#pragma once

#include "base/hostlist.h"
#include "finding/finding.h"

/* The nodes and ranks that share one finding. */
struct merge_group {
    struct names nodes;
    struct names same_summary; /* those whose summary equals the first one's */
    struct ranges ranks;
};

/* A merge in progress. Each group has its first finding at the same index of `firsts`. */
struct merge {
    struct findings firsts;
    struct {
        struct merge_group *at;
        size_t count;
    } groups;
};

/* Adds one node's finding. */
void merge_add(struct merge *merge, const char *node, const struct finding *finding);

/* Appends the merged findings to `out`, each with its place, and frees the merge. `examined` is how
 * many nodes were looked at, or 0 to say nothing of the others. */
void merge_finish(struct merge *merge, size_t examined, struct findings *out);

/* Appends one node's findings to `out`, each with its place. Appends none when out of memory. */
void merge_one_node(const struct findings *found, const char *node, struct findings *out);
