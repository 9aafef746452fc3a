/* Reboots drained nodes whose faults only a reboot fixes. These are parts of policy_observe and
 * policy_decide. */
#pragma once

#include "hub/policy/policy.h"

#define REBOOT_WINDOW HOUR  /* of reboot_rate */
#define REBOOT_GAP DAY      /* between two reboots of one node */
#define REBOOT_TIMEOUT HOUR /* for a node to come back */

/* Why the node must now be left to a person, or NULL. */
const char *repair_failure(const struct node *node, const struct config *config, int64_t now);

/* Adds the reboots that are due, and a finding on the nodes that a reboot has not fixed.
 * `decided` is by node: those that have an action already. */
void repair_decide(const struct cluster *cluster, const struct config *config, int64_t now,
                   const bool *decided, struct plan *plan);
