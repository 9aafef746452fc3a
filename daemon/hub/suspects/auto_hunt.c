/* Where the site asks, runs `rollcall hunt --drain` with the built-in probe on idle suspects, one
 * at a time. The statistics choose where to look, and only the probe's result drains.
 *
 * A round is three children in turn: the search for suspects, sinfo, and the hunt.
 */
#include "hub/suspects/auto_hunt.h"

#include "base/clock.h"

#include "hub/cluster/node_table.h"
#include "hub/core/service.h"
#include "hub/db/actions.h"
#include "hub/db/db.h"
#include "hub/slurm/commands.h"
#include "hub/suspects/probing.h"
#include "hub/suspects/suspect_search.h"

#define HUNT_GAP DAY /* between two hunts of one node */

static struct {
    struct event *timer;
    struct worker *worker; /* sinfo, or the hunt */
    bool due;              /* once the search for suspects has ended */
    int64_t action;        /* the hunt's id in the history */
} prober;

static void find_nodes(const char *hostlist, struct indexes *nodes)
{
    auto_names struct names names = {0};
    hostlist_expand(&names, text_or(hostlist, ""));
    array_each (name, &names) {
        const struct node *node = cluster_find(node_table(), *name);
        if (node)
            indexes_add(nodes, (size_t)(node - node_table()->nodes.at));
    }
}

static void mark(const char *hostlist, bool *idle, bool value)
{
    struct indexes nodes = {0};
    find_nodes(hostlist, &nodes);
    array_each (index, &nodes)
        idle[*index] = value;
    free(nodes.at);
}

static void on_hunted(void *context, const struct work_done *done)
{
    (void)context;
    auto_json json_object *result = json_parse(buf_text(&done->output), done->output.length);
    const char *error = result ? json_text(result, "error")
                               : text_or(done->failure, text_or(done->errors, "it gave no result"));
    prober.worker = NULL;
    db_begin(false);
    db_action_set_outcome(prober.action, error ? "failed" : "done", error);
    db_commit();
}

static void hunt(const struct finding *suspect, const struct group *partition,
                 const struct indexes *field)
{

    auto_free char *nodes = cluster_hostlist(node_table(), field);
    auto_free char *reason = text_format("a suspect, probed among %.200s", text_or(nodes, ""));

    /* Anyone may read the history, so the evidence, which has ids of jobs, is left out. */
    db_begin(true);
    prober.action = db_action_add(&(struct action_record){"hunt", suspect->nodes, suspect->code,
                                                          reason, "rollcall", .pending = true});
    if (db_commit() < 0)
        return;
    log_info("hunt %s: %s", suspect->nodes, reason);
    prober.worker = slurm_run_hunt(partition->name.text, nodes, on_hunted);
}

static bool exclude_hunted(const struct action_record *action, void *idle)
{
    mark(action->nodes, idle, false);
    return true;
}

static void on_idle_nodes(void *context, const struct work_done *done)
{
    (void)context;
    auto_findings struct findings suspects = {0};
    auto_free bool *idle = calloc(node_table()->nodes.count + 1, sizeof *idle);
    auto_free char *lines = strdup(buf_text(&done->output));
    prober.worker = NULL;
    if (!idle || !hub_config()->hunt_dir)
        return;
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));)
        mark(line, idle, true);
    db_actions_each_with_verb("hunt", NULL, clock_wall() - HUNT_GAP, exclude_hunted, idle);
    json_findings(suspect_search_result()->answer, &suspects);
    auto_free bool *unsuspected = calloc(node_table()->nodes.count + 1, sizeof *idle);
    for (size_t i = 0; unsuspected && !prober.worker && i < suspects.count; i++) {
        struct indexes nodes = {0}, field = {0};
        memcpy(unsuspected, idle, node_table()->nodes.count * sizeof *idle);
        array_each (other, &suspects)
            if (other != &suspects.at[i])
                mark(other->nodes, unsuspected, false);
        find_nodes(suspects.at[i].nodes, &nodes);
        const struct group *partition =
            probing_choose(node_table(), hub_config(), &nodes, unsuspected, &field);
        if (partition)
            hunt(&suspects.at[i], partition, &field);
        free(nodes.at);
        free(field.at);
    }
}

void auto_hunt_notice_suspects(void)
{

    if (prober.due && json_length(json_list(suspect_search_result()->answer, "findings")))
        prober.worker = slurm_idle_nodes(on_idle_nodes);
    prober.due = false;
}

static void on_timer(void)
{
    const struct config *config = hub_config();
    auto_hunt_schedule();
    prober.due = config->hunt_dir && config->drain == DRAIN_ON && !prober.worker;
    if (prober.due)
        suspect_search_begin();
}

void auto_hunt_schedule(void)
{
    if (!prober.timer)
        prober.timer = hub_timer(on_timer);
    if (hub_config()->hunt_dir)
        timer_hasten(prober.timer, hub_config()->hunt_interval);
}

void auto_hunt_close(void)
{
    worker_cancel(prober.worker);
    event_free(prober.timer);
}
