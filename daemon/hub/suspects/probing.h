/* Whether the hub may hunt a suspect now, and among which nodes. */
#pragma once

#include "config/config.h"
#include "hub/policy/cluster.h"

/* `idle` is by node: those that run no job and belong to no other suspect. If all of the suspect's
 * nodes are available, this fills `node_set` with them and with healthy controls, and returns a
 * partition that holds them all. Otherwise NULL. The caller frees `node_set->at`. */
const struct group *probing_choose(const struct cluster *cluster, const struct config *config,
                                   const struct indexes *suspect, const bool *idle,
                                   struct indexes *node_set);
