/* The nodes are those that Slurm lists. What the hub knows of one outlives every new list. */
#include <microhttpd.h>
#include <stdio.h>

#include "base/clock.h"
#include "config/modules.h"
#include "hub.h"
#include "hub/policy/silence.h"

#define MAX_ORDERS 256
#define MIN_CONFIRMATIONS_PER_TICK 256
/* A longer gap between two ticks means that the hub itself was not listening. */
#define FROZEN_AFTER (3 * SECOND)

static void profile_free(struct profile *profile)
{
    free(profile->boot_id);
    free(profile->shape);
    free(profile->cpu_model);
    free(profile->cpu_flags);
    for (size_t i = 0; i < COUNT(profile->versions); i++)
        free(profile->versions[i]);
}

void roster_read_health(struct node *node, json_object *event)
{
    struct profile *profile = &contact_of(node)->profile;
    text_replace(&profile->boot_id, json_text(event, "boot_id"));
    text_replace(&profile->shape, json_text(event, "shape"));
    text_replace(&profile->cpu_model, json_text(event, "cpu_model"));
    text_replace(&profile->cpu_flags, json_text(event, "cpu_flags"));
    peer_read(&profile->peer, NULL, 0, event);
    for (size_t i = 0; i < COUNT(profile->versions); i++) {
        text_replace(&profile->versions[i], profile->peer.versions[i]);
        profile->peer.versions[i] = profile->versions[i];
    }
    names_free(&node->mounts);
    json_names(event, "mounts", &node->mounts);
    node->has_reported = event != NULL;
}

static void contact_free(struct contact *contact)
{
    if (!contact)
        return;
    free(contact->edition);
    free(contact->version);
    free(contact->config_error);
    profile_free(&contact->profile);
    if (contact->listening)
        request_answer(contact->listening, json_object_new_object());
    json_object_put(contact->readings);
    json_object_put(contact->orders);
    series_free(&contact->series);
    free(contact);
}

static void release(struct cluster *cluster)
{
    array_each (node, &cluster->nodes)
        contact_free(node->context);
    cluster_free(cluster);
}

static int compare_nodes(const void *a, const void *b)
{
    return hostlist_compare(((const struct node *)a)->name, ((const struct node *)b)->name);
}

static int compare_indexes(const void *a, const void *b)
{
    return (*(const size_t *)a > *(const size_t *)b) - (*(const size_t *)a < *(const size_t *)b);
}

static void add_node(struct hub *hub, struct cluster *fresh, const char *name, json_object *run)
{
    struct node *known = cluster_find(&hub->cluster, name);
    struct contact *contact = known && known->context ? known->context : calloc(1, sizeof *contact);
    struct node *node = contact ? array_push(&fresh->nodes) : NULL;
    if (!node) {
        if (!known || contact != known->context)
            free(contact);
        return;
    }
    if (known && known->context) {
        *node = *known;
        known->context = known->reason = known->script_failure = NULL;
        known->findings = (struct findings){0};
        known->mounts = (struct names){0};
    } else {
        text_set(node->name, name);
        node->context = contact;
        contact->expected = clock_steady();
        record_load_node(hub, node);
    }
    node->drained = json_flag(run, "drained");
    node->absent = json_flag(run, "absent");
    node->maintenance = json_flag(run, "maintenance");
    node->suspended = json_flag(run, "suspended");
    node->powered_down = json_flag(run, "powered_down");
    node->has_job_scripts = json_flag(hub->view, "job_scripts");
    node->busy = json_flag(run, "busy");
    node->down = json_flag(run, "down");
    contact->real_memory = json_number(run, "real_memory", 0);
    /* What follows a bracket is the sockets that the devices were found on. */
    const char *gres = text_or(json_text(run, "gres"), "");
    int64_t sizes[] = {contact->real_memory, json_number(run, "cpus", 0)};
    contact->build =
        text_hash(text_hash(TEXT_HASH_START, sizes, sizeof sizes), gres, strcspn(gres, "("));
    text_replace(&node->reason, json_text(run, "reason"));
    node->owner = !node->drained && !node->down                      ? OWNER_NONE
                  : json_flag(run, "ours") || node_lost_reason(node) ? OWNER_US
                                                                     : OWNER_OTHER;
}

static struct group *group_named(struct groups *groups, const char *name)
{
    struct group *group = groups_find(groups, name);
    if (!group && (group = array_push(groups)))
        text_set(group->name.text, name);
    return group;
}

static void find_modules(struct cluster *cluster, const struct config *config)
{
    struct module_finder finder;
    module_finder_open(&finder, config);
    array_each (node, &cluster->nodes) {
        struct label name = module_find(&finder, node->name);
        struct group *module = *name.text ? group_named(&cluster->modules, name.text) : NULL;
        bool joined =
            module && indexes_add(&module->members, (size_t)(node - cluster->nodes.at)) == 0;
        node->module = joined ? (size_t)(module - cluster->modules.at) : NO_MODULE;
        node->in_scope = !text_or(config->drain_partitions, NULL);
    }
    module_finder_close(&finder);
}

static void add_partition(struct cluster *cluster, const struct config *config, json_object *item)
{
    auto_names struct names names = {0};
    const char *name = text_or(json_text(item, "name"), "");
    struct group *partition = group_named(&cluster->partitions, name);
    if (!partition)
        return;
    hostlist_expand(&names, text_or(json_text(item, "nodes"), ""));
    bool in_scope = text_in_list(config->drain_partitions, name);
    array_each (member, &names) {
        struct node *node = cluster_find(cluster, *member);
        if (!node)
            continue;
        indexes_add(&partition->members, (size_t)(node - cluster->nodes.at));
        node->in_scope |= in_scope;
    }
    array_sort(&partition->members, compare_indexes);
}

void roster_update(struct hub *hub)
{
    struct cluster fresh = {0};
    json_object *runs = json_list(hub->view, "nodes");
    json_each (run, runs) {
        auto_names struct names names = {0};
        hostlist_expand(&names, text_or(json_text(run, "names"), ""));
        array_each (name, &names)
            add_node(hub, &fresh, *name, run);
    }
    array_sort(&fresh.nodes, compare_nodes);
    find_modules(&fresh, &hub->service.config);
    topology_apply(hub, &fresh);
    json_object *partitions = json_list(hub->view, "partitions");
    json_each (partition, partitions)
        add_partition(&fresh, &hub->service.config, partition);
    release(&hub->cluster);
    hub->cluster = fresh;
}

void roster_close(struct hub *hub)
{
    release(&hub->cluster);
    findings_free(&hub->silences);
    json_drop(&hub->view);
}

static struct node *find_by_either_name(const struct hub *hub, const char *name)
{
    struct node *node = cluster_find(&hub->cluster, name);
    return node ? node
                : cluster_find(&hub->cluster,
                               json_text(json_member(hub->view, "hosts", json_type_object), name));
}

struct node *roster_find(const struct hub *hub, const char *name)
{
    char short_name[MAX_HOST_NAME + 1];
    struct node *node = find_by_either_name(hub, name);
    if (node)
        return node;
    snprintf(short_name, sizeof short_name, "%.*s", (int)strcspn(name, "."), name);
    return find_by_either_name(hub, short_name);
}

static bool choose(struct request *request, const char *text, bool *chosen)
{
    const struct cluster *cluster = &request->hub->cluster;
    auto_names struct names names = {0};
    int error = hostlist_expand(&names, text);
    if (error || !names.count) {
        request_refuse(request, MHD_HTTP_BAD_REQUEST, "\"%.200s\" %s", text,
                       error == -E2BIG ? "names too many nodes"
                                       : "is not a list of nodes or modules, such as n[1-4,7]");
        return false;
    }
    array_each (name, &names) {
        const struct node *node = cluster_find(cluster, *name);
        const struct group *module = node ? NULL : groups_find(&cluster->modules, *name);
        if (!node && !module) {
            request_refuse(request, MHD_HTTP_BAD_REQUEST, "there is no node or module named %s",
                           *name);
            return false;
        }
        if (node)
            chosen[node - cluster->nodes.at] = true;
        else
            array_each (index, &module->members)
                chosen[*index] = true;
    }
    return true;
}

bool roster_select(struct request *request, const char *text, struct indexes *nodes)
{
    struct hub *hub = request->hub;
    if (drainer_refresh(request))
        return false;
    auto_free bool *chosen = calloc(hub->cluster.nodes.count + 1, sizeof *chosen);
    if (!hub->view || !chosen) {
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE,
                       "the hub has not reached slurmctld yet: %s",
                       text_or(hub->drainer.no_slurm, "it is still asking"));
        return false;
    }
    if (access_withholds(request, "nodes") || (text && !choose(request, text, chosen)))
        return false;
    for (size_t i = 0; i < hub->cluster.nodes.count; i++)
        if (!text || chosen[i])
            indexes_add(nodes, i);
    return true;
}

bool roster_names_any(const struct hub *hub, const char *hostlist, const struct indexes *nodes)
{
    auto_names struct names names = {0};
    hostlist_expand(&names, hostlist);
    array_each (name, &names) {
        const struct node *node = cluster_find(&hub->cluster, *name);
        size_t index = node ? (size_t)(node - hub->cluster.nodes.at) : SIZE_MAX;
        if (nodes->count && bsearch(&index, nodes->at, nodes->count, sizeof index, compare_indexes))
            return true;
    }
    return false;
}

const char *roster_module(const struct hub *hub, const struct node *node)
{
    return node->module == NO_MODULE ? NULL : hub->cluster.modules.at[node->module].name.text;
}

static void note_silence(struct hub *hub, struct node *node, bool silent)
{
    node->silent = silent;
    node->silent_since = silent ? clock_wall() : 0;
    if (node->has_reported && !node->absent)
        record_note(hub, node, clock_wall(), silent ? "fell silent" : "reports again");
}

static struct node_facts facts_of(void *context, const char *name)
{
    const struct hub *hub = context;
    const struct node *node = roster_find(hub, name);
    if (!node)
        return (struct node_facts){0};
    const struct contact *contact = contact_of(node);
    return (struct node_facts){
        .module = roster_module(hub, node),
        .module_size =
            node->module == NO_MODULE ? 0 : hub->cluster.modules.at[node->module].members.count,
        .cpu_model = contact->profile.cpu_model,
        .cpu_flags = contact->profile.cpu_flags,
        .shape = contact->profile.shape,
        .findings = &node->findings,
        .silent = node->silent,
        .down = node->down,
        .drained = node->drained,
    };
}

struct node_lookup roster_surroundings(struct hub *hub)
{
    return (struct node_lookup){facts_of, hub};
}

void roster_heard(struct hub *hub, struct node *node)
{
    struct contact *contact = contact_of(node);
    int64_t now = clock_steady();
    if (!contact->heard || now - contact->heard > config_silent_after(&hub->service.config))
        node->reconnected_at = trouble_now(hub);
    contact->heard = contact->expected = now;
    if (node->silent)
        timer_hasten(hub->drainer.timer, SECOND / 20);
}

/* Answers the open heartbeats of nodes that a drain waits for, so that they send their events and
 * a new heartbeat. On a large cluster this is spread over several ticks. */
static void request_confirmations(struct hub *hub)
{
    size_t left = hub->cluster.nodes.count / 4 + MIN_CONFIRMATIONS_PER_TICK;
    array_each (node, &hub->cluster.nodes)
        if (left && node->confirmed_at < hub->drainer.plan.confirm_since &&
            contact_of(node)->listening) {
            roster_order_type(node, "flush");
            left--;
        }
}

void roster_notice_silence(struct hub *hub)
{
    int64_t now = clock_steady(), limit = config_silent_after(&hub->service.config);
    /* A hub that was frozen, or keeps nodes waiting, cannot tell who has called. */
    bool deaf = now - hub->ticked_at > FROZEN_AFTER || lobby_delay(hub) > SECOND;
    bool writing = false;
    hub->ticked_at = now;
    array_each (node, &hub->cluster.nodes) {
        struct contact *contact = contact_of(node);
        if (node->absent || (deaf && !node->silent))
            contact->expected = now;
        bool silent = now - contact->expected > limit;
        if (silent != node->silent) {
            if (!writing)
                store_begin(&hub->store, false);
            writing = true;
            note_silence(hub, node, silent);
        }
        node->current = node->has_reported && contact->heard && now - contact->heard <= limit &&
                        !contact->behind;
    }
    if (writing)
        record_commit(hub);
    findings_free(&hub->silences);
    silence_assess(&hub->cluster, &hub->service.config, &hub->silences);
    request_confirmations(hub);
}

void roster_order(struct node *node, json_object *order)
{
    struct contact *contact = contact_of(node);
    if (!contact->orders)
        contact->orders = json_object_new_array();
    json_each (waiting, contact->orders)
        if (order && json_object_equal(waiting, order))
            json_drop(&order);
    if (!order)
        return;
    if (json_length(contact->orders) >= MAX_ORDERS)
        json_object_array_del_idx(contact->orders, 0, 1);
    json_append(contact->orders, order);
    if (contact->listening)
        request_wake(contact->listening);
}

void roster_order_type(struct node *node, const char *type)
{
    json_object *order = json_object_new_object();
    json_set_text(order, "type", type);
    roster_order(node, order);
}
