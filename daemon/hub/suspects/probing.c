#include "hub/suspects/probing.h"

#define MIN_CONTROLS 3

static bool is_free(const struct cluster *cluster, const bool *idle, size_t index)
{
    const struct node *node = &cluster->nodes.at[index];
    return idle[index] && node->in_scope && node->current && !node->absent &&
           node->owner == OWNER_NONE && !findings_reach(&node->findings, SEVERITY_FAIL);
}

static bool has(const struct indexes *nodes, size_t index)
{
    array_each (each, nodes)
        if (*each == index)
            return true;
    return false;
}

/* A hunt's drains count as an admin's, which no limit stops. So the limit is kept here. */
static bool has_room(const struct cluster *cluster, const struct config *config,
                     const struct group *partition, size_t more)
{
    int64_t present = 0, held = 0;
    array_each (index, &partition->members) {
        present += !cluster->nodes.at[*index].absent;
        held += cluster->nodes.at[*index].hold.kind != HOLD_NONE;
    }
    return !held || held + (int64_t)more <= share_of(present, config->drain_limit);
}

const struct group *probing_choose(const struct cluster *cluster, const struct config *config,
                                   const struct indexes *suspect, const bool *idle,
                                   struct indexes *node_set)
{
    /* A hunt blames no node if more than half would be to blame. */
    size_t wanted = (size_t)max64(MIN_CONTROLS, (int64_t)suspect->count + 1);
    if (config->drain != DRAIN_ON || !suspect->count)
        return NULL;
    array_each (partition, &cluster->partitions) {
        size_t found = 0, controls = 0;
        node_set->count = 0;
        array_each (index, &partition->members) {
            bool suspected = has(suspect, *index);
            if (!is_free(cluster, idle, *index) || (!suspected && controls == wanted))
                continue;
            indexes_add(node_set, *index);
            found += suspected;
            controls += !suspected;
        }
        if (found == suspect->count && controls == wanted &&
            has_room(cluster, config, partition, suspect->count))
            return partition;
    }
    return NULL;
}
