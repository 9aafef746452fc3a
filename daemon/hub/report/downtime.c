/* A node is out from a drain until its return or resume, also after someone has put their own
 * reason in place of Rollcall's. Where the history and the node's hold disagree, the hold is right.
 */
#include "hub/report/downtime.h"

#include "proto/verb.h"

struct replay {
    struct node_downtimes *nodes;
    bool has_dry_run; /* some downtime of a dry run may be open */
};

struct node_downtimes *downtimes_find(struct node_downtimes *all, const char *name)
{
    struct node_downtimes *node;
    HASH_FIND_STR(all, name, node);
    return node;
}

struct downtime *downtime_current(const struct node_downtimes *node)
{
    return node && node->count && node->at[node->count - 1].open ? &node->at[node->count - 1]
                                                                 : NULL;
}

static struct node_downtimes *find_or_add(struct replay *replay, const char *name)
{
    struct node_downtimes *node = downtimes_find(replay->nodes, name);
    if (!node) {
        node = xcalloc(1, sizeof *node);
        node->name = xstrdup(name);
        HASH_ADD_STR(replay->nodes, name, node);
    }
    return node;
}

static void end(struct node_downtimes *node, int64_t time, bool returned)
{
    struct downtime *current = downtime_current(node);
    node->unsure_end = 0;
    if (!current)
        return;
    current->to = max64(time, current->from);
    current->open = false;
    current->returned = returned;
}

static void begin(struct node_downtimes *node, struct downtime next)
{
    const struct downtime *current = downtime_current(node);
    next.began = current && current->dry_run == next.dry_run ? current->began : next.from;
    end(node, next.from, false);
    /* If the clock was set back, the later entry is the one to believe. */
    for (size_t i = node->count; i-- > 0 && node->at[i].to > next.from;) {
        node->at[i].to = next.from;
        node->at[i].from = min64(node->at[i].from, next.from);
    }
    next.open = true;
    *array_push(node) = next;
}

/* Switching draining on ends a dry run's holds without an entry. A real drain shows that it has. */
static void end_dry_run(struct replay *replay, int64_t time)
{
    for (struct node_downtimes *node = replay->nodes; replay->has_dry_run && node;
         node = node->hh.next)
        if (downtime_current(node) && downtime_current(node)->dry_run)
            end(node, time, false);
    replay->has_dry_run = false;
}

static void apply(struct node_downtimes *node, const struct history_entry *entry, enum verb verb)
{
    const struct downtime *current = downtime_current(node);
    bool ends = verb == VERB_RETURN || verb == VERB_RESUME;
    if (entry->dry_run && current && !current->dry_run)
        return;
    if (entry->failed) {
        node->unsure_end = ends && current ? entry->time : node->unsure_end;
    } else if (ends) {
        end(node, entry->time, verb == VERB_RETURN);
    } else {
        if (verb == VERB_DRAIN && node->unsure_end)
            end(node, node->unsure_end, false);
        begin(node, (struct downtime){entry->time, .code = entry->code, .reason = entry->reason,
                                      .dry_run = entry->dry_run});
    }
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void replay_entry(struct replay *replay, const struct history_entry *entry)
{
    int verb = text_choose(text_or(entry->verb, ""), verb_names, COUNT(verb_names));
    auto_names struct names names = {0}, skipped = {0};
    bool is_test = text_equal(entry->verb, "test");
    if (!is_test && verb != VERB_DRAIN && verb != VERB_RELABEL && verb != VERB_ADOPT &&
        verb != VERB_RETURN && verb != VERB_RESUME)
        return;
    if (verb == VERB_DRAIN && !entry->dry_run)
        end_dry_run(replay, entry->time);
    replay->has_dry_run |= entry->dry_run;
    /* The note of an action that was done starts with the nodes that it left alone. */
    if (!entry->failed && entry->error) {
        auto_free char *list = text_copy_prefix(entry->error, strcspn(entry->error, ":"));
        hostlist_expand(&skipped, list);
        array_sort(&skipped, compare_names);
    }
    hostlist_expand(&names, entry->nodes);
    array_each (name, &names) {
        if (skipped.count && bsearch(name, skipped.at, skipped.count, sizeof *name, compare_names))
            continue;
        struct node_downtimes *node = find_or_add(replay, *name);
        if (is_test)
            node->failed_test = entry->failed ? entry : NULL;
        else
            apply(node, entry, (enum verb)verb);
    }
}

static bool is_out(const struct node *node, bool dry_run)
{
    return node && (node->hold.kind != HOLD_NONE ? node->hold.dry_run == dry_run
                                                 : node->hold.taken_over && !dry_run);
}

static void reconcile(struct replay *replay, const struct report_facts *facts)
{
    for (struct node_downtimes *node = replay->nodes; node; node = node->hh.next) {
        const struct downtime *current = downtime_current(node);
        if (current && !is_out(cluster_find(facts->cluster, node->name), current->dry_run))
            end(node, node->unsure_end, false); /* with no known end it counts for nothing */
    }
    array_each (held, &facts->cluster->nodes) {
        const struct hold *hold = &held->hold;
        if (hold->kind == HOLD_NONE && !hold->taken_over)
            continue;
        struct node_downtimes *node = find_or_add(replay, held->name);
        if (!downtime_current(node) && hold->kind != HOLD_NONE)
            begin(node,
                  (struct downtime){hold->began ? hold->began : facts->now, .code = hold->code,
                                    .reason = held->reason, .dry_run = hold->dry_run});
        struct downtime *current = downtime_current(node);
        if (current)
            current->to = max64(facts->now, current->from);
    }
}

struct node_downtimes *downtimes_replay(const struct report_facts *facts)
{
    struct replay replay = {0};
    array_each (entry, &facts->history)
        replay_entry(&replay, entry);
    reconcile(&replay, facts);
    return replay.nodes;
}

void downtimes_free(struct node_downtimes *all)
{
    struct node_downtimes *node = all;
    HASH_CLEAR(hh, all);
    for (struct node_downtimes *next; node; node = next) {
        next = node->hh.next;
        free(node->name);
        free(node->at);
        free(node);
    }
}
