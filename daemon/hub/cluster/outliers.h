/* Finds the nodes that differ from their peers. */
#pragma once

#include "hub/cluster/peers.h"
#include "hub/policy/cluster.h"

/* An item for each node. The caller frees it before any node reports again. */
struct peer *outliers_find(void);

/* Adds findings for the outliers among these nodes. */
void outliers_describe(const struct peer *peers, const struct indexes *nodes, struct findings *out);
