/* The interval, backoff and scope of the hub's polls of slurmctld. */
#include "hub/policy/polling.h"

#define CHANGES_INTERVAL MINUTE
#define ALL_INTERVAL (10 * MINUTE)
#define LONGEST_RETRY (30 * SECOND)
/* With fewer nodes, slurmctld's statistics are not much smaller than its list of nodes. */
#define MIN_NODES_FOR_COMMANDS 64
/* Slurm reacts within this time to a node that goes or comes. SlurmdTimeout defaults to 5 min. */
#define SETTLES_WITHIN (10 * MINUTE)

int64_t polling_delay(int64_t interval, int failures)
{
    if (!failures)
        return interval;
    int64_t longest = max64(interval, min64(6 * interval, LONGEST_RETRY));
    return min64(SECOND << min64(failures - 1, 20), longest);
}

static bool is_unsettled(const struct node *node, int64_t now)
{
    const struct hold *hold = &node->hold;
    if (node->absent || node->down
            ? now - node->reconnected_at < SETTLES_WITHIN
            : node->has_reported && node->silent && now - node->silent_since < SETTLES_WITHIN)
        return true;
    if (hold->kind == HOLD_NONE)
        return !node->drained && !node->silent && findings_reach(&node->findings, SEVERITY_FAIL);
    return node->busy || node->absent || hold->test || hold->reboot == REBOOT_ASKED ||
           hold->unsure || now - hold->began < SETTLES_WITHIN;
}

enum poll_need polling_need(const struct cluster *cluster, int64_t now)
{
    array_each (node, &cluster->nodes)
        if (is_unsettled(node, now))
            return NEED_STATES;
    return cluster->nodes.count < MIN_NODES_FOR_COMMANDS ? NEED_STATES : NEED_COMMANDS;
}

enum poll_scope polling_begin(struct polling *polling, enum poll_need need, int64_t now)
{
    if (!polling->all_at || now - polling->all_at >= ALL_INTERVAL) {
        polling->all_at = polling->changes_at = now;
        return POLL_ALL;
    }
    if (need != NEED_VIEW && now - polling->changes_at < CHANGES_INTERVAL)
        return need == NEED_STATES ? POLL_NODES : POLL_COMMANDS;
    polling->changes_at = now;
    return POLL_CHANGES;
}
