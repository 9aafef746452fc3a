/* Computes the drain limits for a round, and charges drains against them. */
#include "hub/policy/quota.h"

#include "hub/policy/policy.h"

static bool drained_lately(const struct node *node, int64_t now)
{
    return node->hold.drains[0] && now - node->hold.drains[0] < RATE_WINDOW;
}

static void add(struct quotas *quotas, const struct group *partition, bool is_rate, int64_t share)
{
    const struct cluster *cluster = quotas->cluster;
    auto_free size_t *in_module = xcalloc(cluster->modules.count, sizeof *in_module);
    struct quota *quota = array_push(quotas);
    *quota = (struct quota){partition, is_rate, 0, 1};

    int64_t present = 0;
    for (size_t i = 0; i < (partition ? partition->members.count : cluster->nodes.count); i++) {
        const struct node *node = &cluster->nodes.at[partition ? partition->members.at[i] : i];
        bool held = (node->hold.kind == HOLD_NODE || node->hold.kind == HOLD_MODULE) &&
                    !node->hold.provisional;
        if (node->absent && !held)
            continue;
        present++;
        quota->used += is_rate ? drained_lately(node, quotas->now) : held;
        /* A chassis or a switch raises the limits only while it fails as one. */
        const struct module_fault *module_fault = blames_module_fault(quotas->blames, node->module);
        size_t module = module_fault ? module_fault->module : node->module;
        if (module != NO_MODULE && ++in_module[module] > quota->most)
            quota->most = in_module[module];
    }
    quota->most = (size_t)max64((int64_t)quota->most, share_of(present, share));
}

void quotas_open(struct quotas *quotas, const struct blames *blames, const struct config *config,
                 int64_t now)
{
    const struct cluster *cluster = blames->cluster;
    *quotas = (struct quotas){.cluster = cluster, .blames = blames, .now = now};
    add(quotas, NULL, false, config->drain_limit);
    array_each (partition, &cluster->partitions)
        add(quotas, partition, false, config->drain_limit);
    add(quotas, NULL, true, config->drain_rate);
}

/* A node that relapses within the window is not counted against the rate twice. Nor is one
 * counted that was already drained during its maintenance. */
static size_t cost(const struct quotas *quotas, const struct quota *quota,
                   const struct indexes *nodes)
{
    size_t total = 0;
    array_each (index, nodes) {
        const struct node *node = &quotas->cluster->nodes.at[*index];
        if (quota->partition)
            total += indexes_has(&quota->partition->members, *index);
        else
            total +=
                !quota->is_rate || !(node->hold.provisional || drained_lately(node, quotas->now));
    }
    return total;
}

const struct quota *quotas_take(struct quotas *quotas, const struct indexes *nodes)
{
    array_each (quota, quotas) {
        size_t more = cost(quotas, quota, nodes);
        if (more && quota->used + more > quota->most)
            return quota;
    }
    array_each (quota, quotas)
        quota->used += cost(quotas, quota, nodes);
    return NULL;
}

void quota_report(const struct quota *quota, const char *waiting, struct findings *out)
{
    const char *nodes = text_plural(quota->most, "node", "nodes");
    auto_free char *limit =
        quota->is_rate
            ? text_format("it may drain %zu %s in ten minutes, and has drained", quota->most, nodes)
        : quota->partition ? text_format("it may hold %zu %s of partition %s, and holds",
                                         quota->most, nodes, quota->partition->name.text)
                           : text_format("it may hold %zu %s, and holds", quota->most, nodes);
    struct finding *finding = findings_add(
        out, CODE_DRAIN_LIMIT, SEVERITY_FAIL, BLAME_SITE,
        "Rollcall has stopped draining: %s %zu; still in service: %s", limit, quota->used, waiting);
    finding_advise(
        finding, "It goes on when there is room. Use rollcall drain, or raise %s in rollcall.conf.",
        quota->is_rate ? "drain_rate" : "drain_limit");
    finding_set_nodes(finding, waiting);
    finding_set_number(finding, "limit", (int64_t)quota->most);
}
