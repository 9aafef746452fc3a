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

#define HUNT_INTERVAL DAY /* between two hunts of one node */

static struct {
    struct event *timer;
    struct worker *worker; /* sinfo, or the hunt */
    bool due;              /* once the search for suspects has ended */
    int64_t action;        /* the hunt's id in the history */
} auto_hunt;

static void set_idle(const char *hostlist, bool *idle, bool value)
{
    struct indexes nodes = {0};
    cluster_find_all(node_table(), hostlist, &nodes);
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
    auto_hunt.worker = NULL;
    db_begin(false);
    db_action_set_outcome(auto_hunt.action, error ? "failed" : "done", error);
    db_commit();
}

static void start_hunt(const struct finding *suspect, const struct group *partition,
                       const struct indexes *node_set)
{
    auto_free char *nodes = cluster_hostlist(node_table(), node_set);
    auto_free char *reason = text_format("a suspect, probed among %.200s", nodes);

    /* Anyone may read the history, so the evidence, which has ids of jobs, is left out. */
    db_begin(true);
    auto_hunt.action = db_action_add(&(struct action_record){"hunt", suspect->nodes, suspect->code,
                                                             reason, "rollcall", .pending = true});
    if (db_commit() < 0)
        return;
    log_info("hunt %s: %s", suspect->nodes, reason);
    auto_hunt.worker = slurm_run_hunt(partition->name.text, nodes, on_hunted);
}

static bool exclude_hunted(const struct action_record *action, void *idle)
{
    set_idle(action->nodes, idle, false);
    return true;
}

static void on_idle_nodes(void *context, const struct work_done *done)
{
    (void)context;
    auto_findings struct findings suspects = {0};
    auto_free bool *idle = xcalloc(node_table()->nodes.count + 1, sizeof *idle);
    auto_free char *lines = xstrdup(buf_text(&done->output));
    auto_hunt.worker = NULL;
    if (!hub_config()->hunt_dir)
        return;
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));)
        set_idle(line, idle, true);
    db_actions_each_with_verb("hunt", NULL, clock_wall() - HUNT_INTERVAL, exclude_hunted, idle);
    findings_append(&suspects, &suspect_search_result()->answer.findings);
    auto_free bool *unsuspected = xcalloc(node_table()->nodes.count + 1, sizeof *idle);
    for (size_t i = 0; !auto_hunt.worker && i < suspects.count; i++) {
        struct indexes nodes = {0}, node_set = {0};
        memcpy(unsuspected, idle, node_table()->nodes.count * sizeof *idle);
        array_each (other, &suspects)
            if (other != &suspects.at[i])
                set_idle(other->nodes, unsuspected, false);
        cluster_find_all(node_table(), suspects.at[i].nodes, &nodes);
        const struct group *partition =
            probing_choose(node_table(), hub_config(), &nodes, unsuspected, &node_set);
        if (partition)
            start_hunt(&suspects.at[i], partition, &node_set);
        else
            log_debug("%s is not hunted: it is busy, was hunted lately, or too few others are idle",
                      suspects.at[i].nodes);
        free(nodes.at);
        free(node_set.at);
    }
}

void auto_hunt_notice_suspects(void)
{
    if (auto_hunt.due && suspect_search_result()->answer.findings.count)
        auto_hunt.worker = slurm_idle_nodes(on_idle_nodes);
    auto_hunt.due = false;
}

static void on_timer(void)
{
    const struct config *config = hub_config();
    auto_hunt_schedule();
    auto_hunt.due = config->hunt_dir && config->drain == DRAIN_ON && !auto_hunt.worker;
    if (auto_hunt.due)
        suspect_search_begin();
}

void auto_hunt_schedule(void)
{
    if (!auto_hunt.timer)
        auto_hunt.timer = hub_timer(on_timer);
    if (hub_config()->hunt_dir)
        timer_hasten(auto_hunt.timer, hub_config()->hunt_interval);
}

void auto_hunt_close(void)
{
    worker_cancel(auto_hunt.worker);
    event_free(auto_hunt.timer);
}
