/* Decides whether a fault belongs to a node, a module or the site.
 *
 * It is the site's if more than half of the nodes have it, and they are not all in one module. It
 * is a module's if at least two of its nodes, and a quarter of them, fail close together in
 * something that they share, while under a quarter of the other nodes do. */
#include "hub/policy/blame.h"

#include "finding/codes.h"
#include "hub/policy/levels.h"
#include "hub/policy/mounts.h"
#include "hub/policy/quorum.h"

static const struct finding *fault_with_code(const struct node *node, const char *code, int64_t now)
{
    array_each (finding, &node->findings)
        if (node_counts(node) && node_suffers(node, finding, now) &&
            text_equal(finding->code, code) && !fault_shared_mount(finding))
            return finding;
    return NULL;
}

static void assess_code(struct blames *blames, const struct cluster *cluster,
                        const struct config *config, const char *code, int64_t now)
{
    auto_names struct names failing = {0};
    const struct finding *example = NULL;
    size_t counted = 0, module = NO_MODULE, in_module = 0;
    size_t present = 0;
    int64_t reconnected_at = INT64_MAX; /* of the failing node that has been connected longest */
    bool spread = false;
    array_each (node, &cluster->nodes) {
        const struct finding *fault = fault_with_code(node, code, now);
        counted += node_counts(node);
        present += !node->absent;
        if (!fault)
            continue;
        reconnected_at = min64(reconnected_at, node->reconnected_at);
        if (!example) {
            example = fault;
            module = node->module;
        }
        spread |= node->module != module || module == NO_MODULE;
        names_add(&failing, node->name);
    }
    if (!example || failing.count < 2 || failing.count * 2 <= counted)
        return;
    /* The first nodes to come back from a partition are not the whole site. */
    if (quorum_awaits_silent(config, reconnected_at, now) && failing.count * 2 <= present)
        return;
    if (!spread)
        array_each (member, &cluster->modules.at[module].members)
            in_module += node_counts(&cluster->nodes.at[*member]);
    if (!spread && in_module < counted)
        return;

    struct finding *finding = findings_add(&blames->findings, code, SEVERITY_FAIL, BLAME_SITE,
                                           "%zu of %zu nodes have the same fault, such as %s: %s",
                                           failing.count, counted, failing.at[0], example->summary);
    auto_free char *nodes = hostlist_fold(&failing);
    finding_advise(finding,
                   "Look for a cause that they share. Rollcall drains no more nodes for it.");
    finding_set_nodes(finding, nodes);
    names_add(&blames->everywhere, code);
}

bool blames_cover(const struct blames *blames, const struct finding *finding)
{
    const char *mount = fault_shared_mount(finding);
    return mount ? names_has(&blames->site_mounts, mount)
                 : names_has(&blames->everywhere, finding->code);
}

void blames_remember(const struct blames *blames, struct node *node, int64_t now)
{
    array_each (finding, &node->findings) {
        const char *mount = fault_shared_mount(finding);
        if (mount && names_has(&blames->unblamed_mounts, mount))
            node->mount_unblamed_at = now;
        if (mount || !finding_is_fault(finding) || !names_has(&blames->everywhere, finding->code))
            continue;
        struct site_fault_grace *slot = node->grace_entries; /* this code's, or else the oldest */
        for (size_t i = 1; i < COUNT(node->grace_entries) && !text_equal(slot->code, finding->code);
             i++)
            if (text_equal(node->grace_entries[i].code, finding->code) ||
                node->grace_entries[i].at < slot->at)
                slot = &node->grace_entries[i];
        text_set(slot->code, finding->code);
        slot->at = now;
    }
}

bool blames_in_grace(const struct blames *blames, const struct config *config,
                     const struct node *node, const struct finding *fault, int64_t now)
{
    const char *mount = fault_shared_mount(fault);
    if (mount)
        return names_has(&blames->unblamed_mounts, mount) ||
               now - max64(finding_since(fault), node->mount_unblamed_at) < config->mount_grace;
    int64_t grace = max64(config->hold, 3 * config->check_interval);
    for (size_t i = 0; i < COUNT(node->grace_entries); i++) {
        const struct site_fault_grace *grace_entry = &node->grace_entries[i];
        if (text_equal(grace_entry->code, fault->code) && finding_since(fault) <= grace_entry->at &&
            now - grace_entry->at < grace)
            return true;
    }
    return names_has(&blames->everywhere, fault->code);
}

struct assessment {
    struct blames *blames;
    const struct cluster *cluster;
    const struct config *config;
    int64_t now;
    const char *shared;
    size_t counted, failing; /* in the whole cluster */
};

/* The node's oldest fault in the shared component that is being assessed. */
static const struct finding *shared_fault(const struct assessment *assessment,
                                          const struct node *node)
{
    const struct finding *oldest = NULL;
    array_each (finding, &node->findings)
        if (node_counts(node) && node_suffers(node, finding, assessment->now) &&
            text_equal(code_find(finding->code)->shared, assessment->shared) &&
            !blames_in_grace(assessment->blames, assessment->config, node, finding,
                             assessment->now) &&
            (!oldest || finding_since(finding) < finding_since(oldest)))
            oldest = finding;
    return oldest;
}

static void add_module_fault(struct assessment *assessment, size_t module,
                             const struct failing_nodes *members, int64_t formed)
{
    const struct group *group = &assessment->cluster->modules.at[module];
    const struct failing_node *first = &members->at[0];
    auto_names struct names failing = {0};
    array_each (member, members)
        names_add(&failing, member->node->name);
    auto_free char *culprits = hostlist_fold(&failing);
    auto_free char *all_nodes = cluster_hostlist(assessment->cluster, &group->members);

    struct finding *finding = findings_add(
        &assessment->blames->findings, CODE_MODULE_FAILING, SEVERITY_FAIL, BLAME_MODULE,
        "module %s fails as one: %s on %s, %zu of its %zu nodes", group->name.text,
        first->fault->code, culprits, members->count, group->members.count);

    finding_advise(finding, "On %s, %s.", first->node->name, first->fault->summary);
    finding_advise(finding,
                   "Check what the module's nodes share: its board, switch, cables and power.");
    finding_set_subject(finding, group->name.text);
    finding_set_nodes(finding, all_nodes);
    finding_set_text(finding, "module", group->name.text);
    finding_set_text(finding, "cause", first->fault->code);
    finding_set_text(finding, "failing", culprits);
    *array_push(&assessment->blames->module_faults) = (struct module_fault){
        module, assessment->blames->findings.count - 1, members->at[members->count - 1].since,
        formed, code_find(first->fault->code)->shared};
}

static void assess_module(struct assessment *assessment, size_t module)
{
    struct failing_nodes members = {0};
    size_t counted = 0;
    array_each (index, &assessment->cluster->modules.at[module].members) {
        const struct node *node = &assessment->cluster->nodes.at[*index];
        const struct finding *fault = shared_fault(assessment, node);
        if (fault)
            *array_push(&members) = (struct failing_node){node, fault, finding_since(fault)};
        counted += node_counts(node);
    }
    int64_t formed =
        levels_quorum(assessment->cluster, module, &members, assessment->config->module_window);
    if (formed &&
        levels_rest_is_healthy(assessment->counted - counted, assessment->failing - members.count))
        add_module_fault(assessment, module, &members, formed);
    free(members.at);
}

static void assess_shared(struct assessment assessment)
{
    array_each (node, &assessment.cluster->nodes) {
        assessment.counted += node_counts(node);
        assessment.failing += shared_fault(&assessment, node) != NULL;
    }
    if (assessment.failing < 2)
        return;
    /* Largest first, so that a failing chassis is one finding and not one for each board. */
    const struct groups *modules = &assessment.cluster->modules;
    for (size_t height = levels_height(assessment.cluster) + 1; height-- > 0;)
        for (size_t module = 0; module < modules->count; module++)
            if (modules->at[module].height == height &&
                !blames_module_fault(assessment.blames, module))
                assess_module(&assessment, module);
}

void blames_assess(struct blames *blames, const struct cluster *cluster,
                   const struct config *config, int64_t now)
{
    auto_names struct names seen = {0}, shared = {0};
    *blames = (struct blames){.cluster = cluster};
    array_each (node, &cluster->nodes)
        array_each (finding, &node->findings)
            if (finding_is_fault(finding) && !names_has(&seen, finding->code))
                names_add(&seen, finding->code);
    array_each (code, &seen) {
        const char *component = code_find(*code)->shared;
        assess_code(blames, cluster, config, *code, now);
        if (component && !names_has(&shared, component))
            names_add(&shared, component);
    }
    mounts_assess(blames, cluster, now);
    array_each (component, &shared)
        assess_shared((struct assessment){blames, cluster, config, now, *component, 0, 0});
}

const struct module_fault *blames_module_fault(const struct blames *blames, size_t module)
{
    for (; blames->module_faults.count && module != NO_MODULE;
         module = module_above(blames->cluster, module))
        array_each (module_fault, &blames->module_faults)
            if (module_fault->module == module)
                return module_fault;
    return NULL;
}

void blames_free(struct blames *blames)
{
    names_free(&blames->everywhere);
    names_free(&blames->site_mounts);
    names_free(&blames->unblamed_mounts);
    free(blames->module_faults.at);
    findings_free(&blames->findings);
}
