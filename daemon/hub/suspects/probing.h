/* Whether the hub may hunt a suspect now, and among which nodes. */
#pragma once

#include "config/config.h"
#include "hub/policy/cluster.h"

/* `idle` is by node: those that run no job and are under no suspicion but this one. If all of the
 * suspect's nodes can be had, this fills `field` with them and with more sound ones to compare them
 * with, and returns a partition that holds them all. Otherwise NULL. The caller frees `field->at`.
 */
const struct group *probing_choose(const struct cluster *cluster, const struct config *config,
                                   const struct indexes *suspect, const bool *idle,
                                   struct indexes *field);
