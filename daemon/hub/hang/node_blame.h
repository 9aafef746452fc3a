/* Blames a hang on the nodes whose health explains it. */
#pragma once

#include "hub/hang/judge.h"
#include "job/facts.h"

/* If the verdict is a stall that no rank is missing from, or a wait of `stall_after` for ranks that
 * are held on their GPUs, blames those of their nodes that have a fitting GPU or fabric finding. */
void hang_blame_nodes(const struct world *world, int64_t stall_after,
                      const struct node_lookup *lookup, struct hang_verdict *verdict);
