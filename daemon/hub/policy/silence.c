/* Attributes silent nodes to their module or to the hub. */
#include "hub/policy/silence.h"

#include "hub/policy/levels.h"

struct assessment {
    struct cluster *cluster;
    const struct config *config;
    size_t expected, lost; /* in the whole cluster */
    struct findings *out;
};

bool silence_is_excused(struct listening *listening, int64_t backlog, int64_t now)
{
    bool frozen = now - listening->ticked_at > FROZEN_AFTER, behind = backlog > SECOND;
    listening->ticked_at = now;
    if (frozen || !behind)
        listening->caught_up_at = now;
    return frozen || (behind && now - listening->caught_up_at < LONGEST_BACKLOG);
}

static bool is_expected(const struct node *node)
{
    return node->has_reported && !node->absent;
}

/* Where Slurm has lost the nodes too, the fault is not the hub's. */
static bool blame_hub(const struct assessment *assessment)
{
    auto_names struct names lost = {0};
    size_t up = 0;
    array_each (node, &assessment->cluster->nodes)
        up += is_expected(node) && !node->down;
    if (assessment->lost < assessment->expected || up < 2 || up * 2 <= assessment->lost)
        return false;
    array_each (node, &assessment->cluster->nodes) {
        node->silence_explained = is_expected(node);
        if (is_expected(node))
            names_add(&lost, node->name);
    }
    struct finding *finding = findings_add(
        assessment->out, CODE_HUB_CUT_OFF, SEVERITY_WARN, BLAME_SITE,
        "the hub hears from none of its %zu nodes, so the fault is most likely its own",
        assessment->lost);
    auto_free char *nodes = hostlist_fold(&lost);
    finding_advise(finding, "Check its network, firewall, clock and munge key, and hub in the "
                            "nodes' rollcall.conf. Silence drains nothing.");
    finding_set_nodes(finding, nodes);
    return true;
}

static void report_module(const struct assessment *assessment, const struct group *module,
                          const struct failing_nodes *members)
{
    auto_names struct names lost = {0};
    array_each (member, members) {
        assessment->cluster->nodes.at[member->node - assessment->cluster->nodes.at]
            .silence_explained = true;
        names_add(&lost, member->node->name);
    }
    auto_free char *nodes = hostlist_fold(&lost);
    struct finding *finding =
        findings_add(assessment->out, CODE_NODE_SILENT, SEVERITY_WARN, BLAME_MODULE,
                     "module %s has fallen silent: %s, %zu of its %zu nodes, stopped reporting",
                     module->name.text, nodes, members->count, module->members.count);
    finding_advise(finding,
                   "Check what they share: power, switch and cables. Silence drains nothing.");
    finding_set_subject(finding, module->name.text);
    finding_set_nodes(finding, nodes);
    finding_set_text(finding, "module", module->name.text);
}

static void assess_module(const struct assessment *assessment, size_t module)
{
    const struct group *group = &assessment->cluster->modules.at[module];
    struct failing_nodes members = {0};
    size_t expected = 0;
    array_each (index, &group->members) {
        const struct node *node = &assessment->cluster->nodes.at[*index];
        if (is_expected(node) && node->silent && !node->silence_explained)
            *array_push(&members) = (struct failing_node){node, NULL, node->silent_since};
        expected += is_expected(node);
    }
    if (levels_rest_is_healthy(assessment->expected - expected, assessment->lost - members.count) &&
        levels_quorum(assessment->cluster, module, &members, assessment->config->module_window))
        report_module(assessment, group, &members);
    free(members.at);
}

void silence_assess(struct cluster *cluster, const struct config *config, struct findings *out)
{
    struct assessment assessment = {cluster, config, .out = out};
    array_each (node, &cluster->nodes) {
        node->silence_explained = false;
        assessment.expected += is_expected(node);
        assessment.lost += is_expected(node) && node->silent;
    }
    if (assessment.lost < 2 || blame_hub(&assessment))
        return;
    for (size_t height = levels_height(cluster) + 1; height-- > 0;)
        for (size_t module = 0; module < cluster->modules.count; module++)
            if (cluster->modules.at[module].height == height)
                assess_module(&assessment, module);
}
