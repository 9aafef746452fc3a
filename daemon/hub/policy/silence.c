#include "hub/policy/silence.h"

#include "hub/policy/levels.h"

struct hearing {
    struct cluster *cluster;
    const struct config *config;
    size_t expected, lost; /* in the whole cluster */
    struct findings *out;
};

static bool is_expected(const struct node *node)
{
    return node->has_reported && !node->absent;
}

/* Where Slurm has lost the nodes too, the fault is not the hub's. */
static bool blame_hub(const struct hearing *hearing)
{
    auto_names struct names lost = {0};
    size_t up = 0;
    array_each (node, &hearing->cluster->nodes)
        up += is_expected(node) && !node->down;
    if (hearing->lost < hearing->expected || up < 2 || up * 2 <= hearing->lost)
        return false;
    array_each (node, &hearing->cluster->nodes) {
        node->silence_explained = is_expected(node);
        if (is_expected(node))
            names_add(&lost, node->name);
    }
    struct finding *finding = findings_add(
        hearing->out, CODE_HUB_CUT_OFF, SEVERITY_WARN, BLAME_SITE,
        "the hub hears from none of its %zu nodes, so the fault is most likely its own",
        hearing->lost);
    auto_free char *nodes = hostlist_fold(&lost);
    finding_advise(finding, "Check its network, firewall, clock and munge key, and hub in the "
                            "nodes' rollcall.conf. Silence drains nothing.");
    finding_set_nodes(finding, nodes);
    return true;
}

static void report_module(const struct hearing *hearing, const struct group *module,
                          const struct failing_nodes *witnesses)
{
    auto_names struct names lost = {0};
    array_each (witness, witnesses) {
        hearing->cluster->nodes.at[witness->node - hearing->cluster->nodes.at].silence_explained =
            true;
        names_add(&lost, witness->node->name);
    }
    auto_free char *nodes = hostlist_fold(&lost);
    struct finding *finding = findings_add(
        hearing->out, CODE_NODE_SILENT, SEVERITY_WARN, BLAME_MODULE,
        "module %s has fallen silent: %s, %zu of its %zu nodes, stopped reporting",
        module->name.text, text_or(nodes, ""), witnesses->count, module->members.count);
    finding_advise(finding,
                   "Check what they share: power, switch and cables. Silence drains nothing.");
    finding_set_subject(finding, module->name.text);
    finding_set_nodes(finding, nodes);
    finding_set_text(finding, "module", module->name.text);
}

static void assess_module(const struct hearing *hearing, size_t module)
{
    const struct group *group = &hearing->cluster->modules.at[module];
    struct failing_nodes witnesses = {0};
    size_t expected = 0;
    array_each (member, &group->members) {
        const struct node *node = &hearing->cluster->nodes.at[*member];
        bool lost = is_expected(node) && node->silent && !node->silence_explained;
        struct failing_node *witness = lost ? array_push(&witnesses) : NULL;
        if (witness)
            *witness = (struct failing_node){node, NULL, node->silent_since};
        expected += is_expected(node);
    }
    if (levels_rest_is_well(hearing->expected - expected, hearing->lost - witnesses.count) &&
        levels_quorum(hearing->cluster, module, &witnesses, hearing->config->module_window))
        report_module(hearing, group, &witnesses);
    free(witnesses.at);
}

void silence_assess(struct cluster *cluster, const struct config *config, struct findings *out)
{
    struct hearing hearing = {cluster, config, .out = out};
    array_each (node, &cluster->nodes) {
        node->silence_explained = false;
        hearing.expected += is_expected(node);
        hearing.lost += is_expected(node) && node->silent;
    }
    if (hearing.lost < 2 || blame_hub(&hearing))
        return;
    for (size_t height = levels_height(cluster) + 1; height-- > 0;)
        for (size_t module = 0; module < cluster->modules.count; module++)
            if (cluster->modules.at[module].height == height)
                assess_module(&hearing, module);
}
