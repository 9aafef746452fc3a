/* Whether the hub has heard from enough of the cluster to blame a node or a module for a fault.
 *
 * After a restart, a freeze, a partition or a backlog, reports arrive in any order, and the first
 * reports of a site-wide fault look like a few bad nodes. The hub cannot always detect that it was
 * away, so every drain waits until the nodes that have not confirmed their health since the fault
 * was reported are too few to change the verdict. Every wait has a timeout.
 */
#pragma once

#include "hub/policy/blame.h"

/* Nodes that are in contact but do not confirm their health, as during a backlog, are waited for
 * this many times the silence timeout. */
#define QUORUM_BACKLOG_FACTOR 10

/* The state of one round. Set the first three members and zero the rest. */
struct quorum {
    const struct cluster *cluster;
    const struct config *config;
    int64_t now;
    /* Nodes that last confirmed their health before this time should be asked to; 0 for none. */
    int64_t confirm_since;
    /* A cache, so that a round makes one pass over the cluster for each code. */
    struct {
        struct quorum_tally *at;
        size_t count;
    } tallies;
};

/* Whether nodes that are silent, or have never reported, may be about to report, given that
 * another node came back into contact at `reconnected_at`. */
bool quorum_awaits_silent(const struct config *config, int64_t reconnected_at, int64_t now);

/* Whether the nodes not heard from are too few to make this fault of the node the site's. */
bool quorum_for_node(struct quorum *quorum, const struct node *node, const struct finding *fault);

/* Whether the nodes not heard from are too few to clear the failing module. */
bool quorum_for_module(struct quorum *quorum, const struct module_fault *module_fault);

/* Frees the cache. */
void quorum_free(struct quorum *quorum);
