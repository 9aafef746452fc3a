/* The limits on draining: how many nodes Rollcall holds, in the cluster and in each partition, and
 * how many it has drained lately. None is less than one node or one whole module. What an admin
 * drains is not counted. */
#pragma once

#include "hub/policy/blame.h"

/* One limit, and how much of it is used. */
struct quota {
    const struct group *partition; /* NULL for the whole cluster */
    bool is_rate;
    size_t used, most;
};

/* All the limits of one round. */
struct quotas {
    const struct cluster *cluster;
    const struct blames *blames;
    int64_t now;
    struct quota *at;
    size_t count;
};

/* Computes the limits. The caller frees `at`. */
void quotas_open(struct quotas *quotas, const struct blames *blames, const struct config *config,
                 int64_t now);

/* Makes room for all of these nodes and returns NULL, or takes none and returns the limit met. */
const struct quota *quotas_take(struct quotas *quotas, const struct indexes *nodes);

/* Appends drain.limit for the nodes in the hostlist `waiting`. */
void quota_report(const struct quota *quota, const char *waiting, struct findings *out);
