/* Nodes that stop reporting together get one finding. Silence never drains a node. */
#pragma once

#include "config/config.h"
#include "hub/policy/cluster.h"

/* Appends a finding for each module that has fallen silent, or one for a hub that has lost
 * everyone. Sets `silence_explained` on the nodes that those name. */
void silence_assess(struct cluster *cluster, const struct config *config, struct findings *out);
