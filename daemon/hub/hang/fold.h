/* Joins the nodes' shares of a large world in little memory.
 *
 * Ranks that are alike, apart from their numbers, share their lists. A communicator is left out if
 * all its members agree on it and nobody waits on it. Neither changes a verdict. Beyond the limits
 * in fold.c it drops older queued calls and then message counts, which can lose a proof but never
 * make a false one.
 */
#pragma once

#include "proto/snapshot.h"

struct fold;

/* An empty fold. */
struct fold *fold_new(void);

/* Takes note of one node's share. Every share must be surveyed before the first is added. */
void fold_survey(struct fold *fold, const struct world *share);

/* Gives it one of this many equal parts of the limits. Call it before the first share is added. */
void fold_divide_limits(struct fold *fold, size_t parts);

/* Appends a share's ranks to the world, as being on the last of its nodes. */
void fold_add(struct fold *fold, struct world *world, const struct world *share);

/* Accepts NULL. */
void fold_free(struct fold *fold);
