/* The faults that are known to be a node's own or its module's, so that its jobs can be told. The
 * rules are those of a drain, without the drain mode, scope and limits. */
#pragma once

#include "hub/policy/quorum.h"

/* Appends the node's confirmed faults, the oldest first. The quorum gives the config and time. */
void confirmed_faults(struct quorum *quorum, const struct blames *blames, const struct node *node,
                      struct findings *out);

/* Appends the confirmed fault of the node's module, worded for a job that runs on the node. */
void confirmed_module_fault(struct quorum *quorum, const struct blames *blames,
                            const struct node *node, struct findings *out);
