/* Reports on a valid config's blocks, for --check-config and doctor. */
#pragma once

#include "config/blocks.h"

/* Adds a "FILE:LINE: cause" for each block that later ones replace on all of its nodes. */
void review_replaced_blocks(const struct config *config, struct names *warnings);

/* Adds a "FILE:LINE: cause" for each block whose `nodes` matches none of `known`. */
void review_unmatched_blocks(const struct config *config, const struct names *known,
                             struct names *warnings);

/* Selects the blocks of this node, and lists them with their lines and values. */
void review_node(struct config *config, const char *node, struct buf *out);
