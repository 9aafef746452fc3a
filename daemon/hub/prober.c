/* Where the site asks, runs `rollcall hunt --drain` with the built-in probe on idle suspects, one
 * at a time. The statistics choose where to look, and only the probe's result drains.
 *
 * A round is three children in turn: the search for suspects, sinfo, and the hunt.
 */
#include "base/clock.h"
#include "base/install.h"
#include "hub.h"
#include "hub/suspects/probing.h"

#define HUNT_GAP DAY /* between two hunts of one node */
#define HUNT_DEADLINE (30 * MINUTE)

static void find_nodes(const struct hub *hub, const char *hostlist, struct indexes *nodes)
{
    auto_names struct names names = {0};
    hostlist_expand(&names, text_or(hostlist, ""));
    array_each (name, &names) {
        const struct node *node = cluster_find(&hub->cluster, *name);
        if (node)
            indexes_add(nodes, (size_t)(node - hub->cluster.nodes.at));
    }
}

static void mark(const struct hub *hub, const char *hostlist, bool *idle, bool value)
{
    struct indexes nodes = {0};
    find_nodes(hub, hostlist, &nodes);
    array_each (index, &nodes)
        idle[*index] = value;
    free(nodes.at);
}

static void on_hunted(void *context, const struct work_done *done)
{
    struct hub *hub = context;
    auto_json json_object *result = json_parse(buf_text(&done->output), done->output.length);
    const char *error = result ? json_text(result, "error")
                               : text_or(done->failure, text_or(done->errors, "it gave no result"));
    hub->prober.worker = NULL;
    store_begin(&hub->store, false);
    record_outcome(hub, hub->prober.action, error ? "failed" : "done", error);
    record_commit(hub);
}

static void hunt(struct hub *hub, const struct finding *suspect, const struct group *partition,
                 const struct indexes *field)
{
    static char *path;
    if (!path) /* once: an upgrade unlinks this program's file */
        path = install_path("/proc/self/exe", SBIN_DIR, BIN_DIR, "rollcall");
    char *folder = hub->service.config.hunt_dir;
    auto_free char *nodes = cluster_hostlist(&hub->cluster, field);
    auto_free char *reason = text_format("a suspect, probed among %.200s", text_or(nodes, ""));
    auto_free char *config = realpath(hub->service.path, NULL);
    auto_free char *conf = text_format("ROLLCALL_CONF=%s", text_or(config, ""));
    auto_free char *home = text_format("HOME=%s", folder);
    auto_free char *salloc = text_format("--partition=%s --immediate=10 --time=%d",
                                         partition->name.text, (int)(HUNT_DEADLINE / MINUTE));
    if (!path || !nodes || !reason || !conf || !home || !salloc)
        return;
    /* Anyone may read the history, so the evidence, which has ids of jobs, is left out. */
    store_begin(&hub->store, true);
    hub->prober.action = record_action(hub, &(struct deed){"hunt", suspect->nodes, suspect->code,
                                                           reason, "rollcall", .pending = true});
    if (record_commit(hub) < 0)
        return;
    log_info("hunt %s: %s", suspect->nodes, reason);
    char *argv[] = {"/usr/bin/env", "--chdir", folder,     conf,   home, path,  "hunt",
                    "--json",       "--drain", "--salloc", salloc, "-w", nodes, NULL};
    hub->prober.worker = worker_run(&hub->service, argv, "", HUNT_DEADLINE, on_hunted, hub);
}

static void on_idle_nodes(void *context, const struct work_done *done)
{
    struct hub *hub = context;
    auto_findings struct findings suspects = {0};
    auto_free bool *idle = calloc(hub->cluster.nodes.count + 1, sizeof *idle);
    auto_free char *lines = strdup(buf_text(&done->output));
    hub->prober.worker = NULL;
    if (!idle || !hub->service.config.hunt_dir)
        return;
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));)
        mark(hub, line, idle, true);
    store_each (row, &hub->store, "SELECT nodes FROM action WHERE verb = 'hunt' AND time > ?",
                NUMBER(clock_wall() - HUNT_GAP))
        mark(hub, row_text(row, 0), idle, false);
    json_findings(hub->sleuth.answer, &suspects);
    auto_free bool *unsuspected = calloc(hub->cluster.nodes.count + 1, sizeof *idle);
    for (size_t i = 0; unsuspected && !hub->prober.worker && i < suspects.count; i++) {
        struct indexes nodes = {0}, field = {0};
        memcpy(unsuspected, idle, hub->cluster.nodes.count * sizeof *idle);
        array_each (other, &suspects)
            if (other != &suspects.at[i])
                mark(hub, other->nodes, unsuspected, false);
        find_nodes(hub, suspects.at[i].nodes, &nodes);
        const struct group *partition =
            probing_choose(&hub->cluster, &hub->service.config, &nodes, unsuspected, &field);
        if (partition)
            hunt(hub, &suspects.at[i], partition, &field);
        free(nodes.at);
        free(field.at);
    }
}

void prober_notice_suspects(struct hub *hub)
{
    char sinfo[] = SLURM_BIN_DIR "/sinfo";
    char *argv[] = {sinfo, "--noheader", "--all", "--states=idle", "--format=%N", NULL};
    if (hub->prober.due && json_length(json_list(hub->sleuth.answer, "findings")))
        hub->prober.worker =
            worker_run(&hub->service, argv, "", SLURM_DEADLINE, on_idle_nodes, hub);
    hub->prober.due = false;
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct hub *hub = context;
    const struct config *config = &hub->service.config;
    prober_schedule(hub);
    hub->prober.due = config->hunt_dir && config->drain == DRAIN_ON && !hub->prober.worker;
    if (hub->prober.due)
        suspects_search(hub);
}

void prober_schedule(struct hub *hub)
{
    if (!hub->prober.timer)
        hub->prober.timer = timer_new(&hub->service, on_timer, hub);
    if (hub->service.config.hunt_dir)
        timer_hasten(hub->prober.timer, hub->service.config.hunt_interval);
}

void prober_close(struct hub *hub)
{
    worker_cancel(hub->prober.worker);
    event_free(hub->prober.timer);
}
