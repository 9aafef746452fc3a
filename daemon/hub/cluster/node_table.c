/* Rebuilds the table from Slurm's view. A node keeps its session and its hold across rebuilds. */
#include "hub/cluster/node_table.h"

#include <stdio.h>

#include "base/clock.h"
#include "config/modules.h"
#include "hub/cluster/node_session.h"
#include "hub/cluster/topology.h"
#include "hub/core/service.h"
#include "hub/http/connections.h"
#include "hub/policy/times.h"
#include "hub/slurm/view.h"

#define MIN_CLOCK_STEP SECOND

static struct cluster table;
static bool has_view; /* the table has been built from a view of Slurm */
static int64_t join_count;

struct cluster *node_table(void)
{
    return &table;
}

static void release(struct cluster *cluster)
{
    array_each (node, &cluster->nodes)
        node_session_free(node->context);
    cluster_free(cluster);
}

static int compare_nodes(const void *a, const void *b)
{
    return hostlist_compare(((const struct node *)a)->name, ((const struct node *)b)->name);
}

static void add_node(struct cluster *fresh, const char *name, const struct slurm_nodes *run)
{
    struct node *known = cluster_find(&table, name);
    struct node *node = array_push(&fresh->nodes);
    if (known && known->context) {
        *node = *known;
        known->context = known->reason = known->script_failure = NULL;
        known->findings = (struct findings){0};
        known->mounts = (struct names){0};
    } else {
        text_set(node->name, name);
        node_session_open(node);
        /* Slurm forgets the drain of a node that is deleted and added again. No admin resumed it.
         */
        node->hold.unsure |= has_view && node->hold.kind != HOLD_NONE;
        join_count += has_view;
    }
    struct node_session *session = session_of(node);
    node->drained = run->drained;
    node->absent = run->absent;
    node->maintenance = run->maintenance;
    node->suspended = run->suspended;
    node->powered_down = run->powered_down;
    node->has_job_scripts = slurm_view()->settings.job_scripts;
    node->busy = run->busy;
    node->down = run->down;
    session->real_memory = run->real_memory;
    /* The part of Gres in brackets names sockets, which may differ between equal nodes. */
    const char *gres = text_or(run->gres, "");
    int64_t sizes[] = {session->real_memory, run->cpus};
    session->build =
        text_hash(text_hash(TEXT_HASH_START, sizes, sizeof sizes), gres, strcspn(gres, "("));
    text_replace(&node->reason, run->reason);
    node->owner = !node->drained && !node->down         ? OWNER_NONE
                  : run->ours || node_lost_reason(node) ? OWNER_US
                                                        : OWNER_OTHER;
}

static struct group *group_named(struct groups *groups, const char *name)
{
    struct group *group = groups_find(groups, name);
    if (!group) {
        group = array_push(groups);
        text_set(group->name.text, name);
    }
    return group;
}

static void find_modules(struct cluster *cluster, const struct config *config)
{
    struct module_finder finder;
    module_finder_open(&finder, config);
    array_each (node, &cluster->nodes) {
        struct label name = module_find(&finder, node->name);
        struct group *module = *name.text ? group_named(&cluster->modules, name.text) : NULL;
        if (module)
            indexes_add(&module->members, (size_t)(node - cluster->nodes.at));
        node->module = module ? (size_t)(module - cluster->modules.at) : NO_MODULE;
        node->in_scope = !text_or(config->drain_partitions, NULL);
    }
    module_finder_close(&finder);
}

static void add_partition(struct cluster *cluster, const struct config *config,
                          const struct slurm_partition *item)
{
    auto_names struct names names = {0};
    struct group *partition = group_named(&cluster->partitions, item->name);
    hostlist_expand(&names, text_or(item->nodes, ""));
    bool in_scope = text_in_list(config->drain_partitions, item->name);
    array_each (member, &names) {
        struct node *node = cluster_find(cluster, *member);
        if (!node)
            continue;
        indexes_add(&partition->members, (size_t)(node - cluster->nodes.at));
        node->in_scope |= in_scope;
    }
    indexes_sort(&partition->members);
}

void node_table_update(void)
{
    struct cluster fresh = {0};
    const struct slurm_view none = {0}, *view = slurm_view() ? slurm_view() : &none;
    array_each (run, &view->nodes.runs) {
        auto_names struct names names = {0};
        hostlist_expand(&names, run->names);
        array_each (name, &names)
            add_node(&fresh, *name, run);
    }
    array_sort(&fresh.nodes, compare_nodes);
    find_modules(&fresh, hub_config());
    topology_apply(&fresh);
    array_each (partition, &view->partitions)
        add_partition(&fresh, hub_config(), partition);
    release(&table);
    table = fresh;
    has_view = slurm_view() != NULL;
    connections_set_clients((int64_t)table.nodes.count);
}

int64_t node_table_join_count(void)
{
    return join_count;
}

void node_table_close(void)
{
    has_view = false;
    release(&table);
}

static struct node *find_by_either_name(const char *name)
{
    struct node *node = cluster_find(&table, name);
    return node || !slurm_view() ? node
                                 : cluster_find(&table, slurm_view_node_of(slurm_view(), name));
}

struct node *node_table_find(const char *name)
{
    char short_name[MAX_HOST_NAME + 1];
    struct node *node = find_by_either_name(name);
    if (node)
        return node;
    snprintf(short_name, sizeof short_name, "%.*s", (int)strcspn(name, "."), name);
    return find_by_either_name(short_name);
}

bool node_table_names_any(const char *hostlist, const struct indexes *nodes)
{
    auto_names struct names names = {0};
    hostlist_expand(&names, hostlist);
    array_each (name, &names) {
        const struct node *node = cluster_find(&table, *name);
        if (node && indexes_has(nodes, (size_t)(node - table.nodes.at)))
            return true;
    }
    return false;
}

const char *node_table_module(const struct node *node)
{
    return node->module == NO_MODULE ? NULL : table.modules.at[node->module].name.text;
}

static struct node_facts facts_of(void *context, const char *name)
{
    (void)context;
    const struct node *node = node_table_find(name);
    if (!node)
        return (struct node_facts){0};
    const struct node_session *session = session_of(node);
    return (struct node_facts){
        .module = node_table_module(node),
        .module_size = node->module == NO_MODULE ? 0 : table.modules.at[node->module].members.count,
        .cpu_model = session->inventory.cpu_model,
        .cpu_flags = session->inventory.cpu_flags,
        .shape = session->inventory.shape,
        .findings = &node->findings,
        .silent = node->silent,
        .down = node->down,
        .drained = node->drained,
    };
}

struct node_lookup node_table_lookup(void)
{
    return (struct node_lookup){facts_of};
}

int64_t policy_time(void)
{
    static int64_t clock_gap; /* from the steady clock to the wall clock, as last seen */
    int64_t steady, now;
    do { /* the hub may be stopped between two readings */
        steady = clock_steady();
        now = clock_wall();
    } while (clock_steady() - steady > MIN_CLOCK_STEP / 10);
    int64_t step = clock_gap ? now - steady - clock_gap : 0;
    clock_gap = now - steady;
    if (llabs(step) < MIN_CLOCK_STEP)
        return now;
    log_info("the clock was set %s by %s; holds and mutes keep their lengths",
             step < 0 ? "back" : "forward", text_duration(llabs(step)).text);
    array_each (node, &table.nodes)
        times_follow(node, step);
    return now;
}
