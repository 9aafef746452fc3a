/* Groups ranks by where they are in Python, and words that. */
#pragma once

#include "finding/finding.h"
#include "proto/python_rank.h"
#include "proto/snapshot.h"

/* Ranks that do the same at one place. */
struct python_group {
    const struct python_rank *first; /* borrowed */
    struct ranges ranks;
    int64_t still; /* the shortest of theirs */
};

/* The groups, largest first. Start it as {0}. */
struct python_groups {
    struct python_group *at;
    size_t count;
};

/* Groups the ranks that are in `set`; or, with `inside` false, those that are not. Ranks that fit
 * none of the first 64 groups are left out. */
void python_groups_make(struct python_groups *groups, const struct python_ranks *ranks,
                        const struct ranges *set, bool inside);

/* Frees the groups. */
void python_groups_free(struct python_groups *groups);

/* Writes where a rank is, such as "in barrier at train.py:31" or "asleep at train.py:12 in main".
 */
void python_format_place(const struct python_rank *rank, struct buf *out);

/* Writes a clause for each of the largest groups, such as "ranks 0-2 have waited 2 min in barrier
 * at train.py:31", each after "; " unless `out` is empty. With a `world`, it names their nodes. */
void python_format_groups(const struct python_groups *groups, const struct world *world,
                          struct buf *out);

/* Sets the finding's evidence of the rank's line, and of what it is blocked on. */
void python_set_evidence(struct finding *finding, const struct python_rank *rank);

/* Adds to a verdict that a tracker gave the lines of its culprits, and of the other ranks. */
void python_annotate(struct finding *finding, const struct python_ranks *ranks);
