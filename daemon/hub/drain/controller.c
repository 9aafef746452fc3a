/* Runs the policy against the real Slurm.
 *
 * A plan with actions is carried out only on a fresh view, so it first causes a poll. Each action
 * is stored before it is sent, and is recorded in the policy's state only for the nodes where Slurm
 * applied it. If its result is lost, the next view shows it by its reason.
 */
#include "hub/drain/controller.h"

#include "base/clock.h"
#include "hub/cluster/liveness.h"
#include "hub/cluster/node_session.h"
#include "hub/cluster/node_table.h"
#include "hub/cluster/topology.h"
#include "hub/core/privacy.h"
#include "hub/core/service.h"
#include "hub/db/actions.h"
#include "hub/db/db.h"
#include "hub/db/nodes.h"
#include "hub/db/store_monitor.h"
#include "hub/drain/failure_notices.h"
#include "hub/drain/salloc_notices.h"
#include "hub/drain/script_queries.h"
#include "hub/http/request.h"
#include "hub/policy/polling.h"
#include "hub/slurm/helper.h"
#include "hub/slurm/view.h"

#define SLURM_SAVES_WITHIN (10 * SECOND) /* slurmctld delays saving its state by up to 5 s */
#define TICK (SECOND / 4)
#define FRESH_FOR SECOND
#define REFRESH_WAIT (2 * SECOND)
#define PRIORITY_TIME (3 * SECOND)
#define RETRY_AFTER MINUTE
#define RETRY_SOON (10 * SECOND)

struct actions {
    struct action *at;
    size_t count;
};

static struct {
    struct event *timer;
    struct plan plan; /* the latest, for its findings */
    struct actions queued, sent;
    struct slurm_call call;
    int64_t polled_at; /* when the latest poll began */
    int64_t asked_at,
        seen_at;        /* when the latest that reads the nodes, and the latest good one, did */
    int64_t heard_at;   /* when that one ended */
    int64_t busy_since; /* of rounds that have had an action to confirm or carry out; or 0 */
    bool poll_wanted;
    bool node_unknown; /* since the latest poll, one that Slurm did not list has called */
    struct polling polling;
    enum poll_scope scope;          /* of the latest poll */
    struct slurm_versions versions; /* of the view that the hub has */
    int failed_polls;               /* in a row */
    int64_t failed_at;              /* when the latest of them ended */
    void (*more_findings)(struct findings *out);
    struct findings failures; /* what Slurm last refused */
    struct names logged;
} controller;

static void actions_free(struct actions *actions)
{
    array_each (action, actions) {
        free(action->hostlist);
        free(action->reason);
    }
    free(actions->at);
    *actions = (struct actions){0};
}

static void note_failure(const struct action *action, const char *error)
{
    struct findings *failures = &controller.failures;
    findings_free(failures);
    struct finding *finding =
        findings_add(failures, CODE_DRAIN_FAILED, SEVERITY_WARN, BLAME_SITE,
                     "Slurm did not %s %s: %s", verb_names[action->verb], action->hostlist, error);
    finding_advise(finding, "The hub must run as root, SlurmUser or a Slurm admin%s",
                   action->verb == VERB_REBOOT
                       ? ", and slurm.conf needs a RebootProgram. It tries again in a day."
                       : ". It tries again in a minute.");
    finding_set_nodes(finding, action->hostlist);
    finding_set_number(finding, "since", clock_wall());
}

/* Keeps the policy from asking for the same action in every round. */
static void back_off(const struct action *action, const char *hostlist, int64_t until)
{
    auto_names struct names names = {0};
    hostlist_expand(&names, hostlist);
    array_each (name, &names) {
        struct node *node = cluster_find(node_table(), *name);
        if (node)
            node->retry_at = until;
        if (node && action->verb == VERB_REBOOT) {
            node->hold.reboot = REBOOT_NONE;
            node->hold_changed = true;
        }
    }
}

static void record_result(const struct action *action, const struct slurm_result *result)
{
    auto_names struct names done = {0};
    int64_t now = policy_time();
    hostlist_expand(&done, text_or(result->done, ""));
    array_each (name, &done) {
        struct node *node = cluster_find(node_table(), *name);
        if (node && action->verb != VERB_REBOOT) /* see commit_reboot */
            policy_record(node, action, false, now);
    }

    const char *skipped = text_or(result->skipped, NULL);
    auto_free char *note =
        skipped ? text_format("%s: left alone, being held by someone else or away", skipped) : NULL;
    if (result->error) {
        db_action_set_outcome(action->id, "failed", result->error);
        note_failure(action, result->error);
    } else {
        db_action_set_outcome(action->id, done.count ? "done" : "skipped", note);
    }
    if (action->kind != HOLD_ADMIN && result->error)
        back_off(action, action->hostlist, now + RETRY_AFTER);
    else if (action->kind != HOLD_ADMIN && skipped)
        back_off(action, skipped, now + RETRY_SOON);
}

static bool is_unsaved(const struct node *node, int64_t seen)
{
    const struct hold *hold = &node->hold;
    return hold->kind != HOLD_NONE && !hold->dry_run && seen < hold->began + SLURM_SAVES_WITHIN;
}

/* Keeps a drain that Slurm has lost from being mistaken for an admin's resume. `started` is rounded
 * down to a second. */
static void notice_slurm_restart(int64_t started)
{
    int64_t seen = clock_wall() - (clock_steady() - controller.seen_at);
    if (started + SECOND <= seen)
        return;
    array_each (node, &node_table()->nodes)
        if (is_unsaved(node, seen))
            policy_mark_unconfirmed(node);
}

static void on_reply(struct slurm_reply *reply, const char *error)
{
    if (controller.sent.count) {
        db_begin(true);
        for (size_t i = 0; i < controller.sent.count; i++)
            if (reply && i < reply->results.count)
                record_result(&controller.sent.at[i], &reply->results.at[i]);
            else
                db_action_set_outcome(controller.sent.at[i].id, "failed",
                                      text_or(error, "rollcall-slurm gave no result"));
        db_commit_holds(node_table());
        actions_free(&controller.sent);
    }
    slurm_set_error(error);
    if (reply) {
        notice_slurm_restart(reply->started);
        if (controller.scope != POLL_COMMANDS) {
            controller.seen_at = controller.asked_at;
            controller.heard_at = clock_steady();
        }
        controller.failed_polls = 0;
        controller.versions = reply->versions;
        int64_t joined = node_table_join_count();
        if (slurm_view_update(&reply->view))
            node_table_update();
        /* Slurm adds a dynamic node to its partitions without marking them as changed. */
        if (node_table_join_count() > joined) {
            controller.versions.partitions = 0;
            controller.poll_wanted = true;
        }
    } else {
        log_debug("polling Slurm failed: %s", error);
        controller.failed_polls++;
        controller.failed_at = clock_steady();
        controller.polling = (struct polling){0};
    }
    /* Run a round first, so that waiting requests see its findings. */
    event_active(controller.timer, EV_TIMEOUT, 0);
    requests_wake(TOPIC_SLURM);
}

/* A node that Slurm has powered down must be known as absent before it would count as silent. */
static enum poll_need poll_need(void)
{
    if (controller.poll_wanted || controller.queued.count)
        return NEED_VIEW;
    return controller.node_unknown || liveness_any_late()
               ? NEED_STATES
               : polling_need(node_table(), clock_wall());
}

static void poll_slurm(void)
{
    enum poll_scope scope = polling_begin(&controller.polling, poll_need(), clock_steady());
    struct slurm_request request = {.commands_first = scope == POLL_COMMANDS,
                                    .nodes_first = scope <= POLL_NODES};
    if (scope != POLL_ALL)
        request.known = controller.versions;
    request.known.commands = controller.versions.commands;
    array_each (action, &controller.queued)
        *array_push(&request.updates) = (struct slurm_update){
            action->verb, action->hostlist, action->reason, action->kind == HOLD_ADMIN};
    actions_free(&controller.sent);
    controller.sent = controller.queued;
    controller.queued = (struct actions){0};
    controller.scope = scope;
    controller.polled_at = clock_steady();
    if (scope != POLL_COMMANDS)
        controller.asked_at = controller.polled_at;
    controller.poll_wanted = controller.node_unknown = false;
    slurm_call_start(&controller.call, &request, SLURM_DEADLINE, on_reply);
    free(request.updates.at);
}

static int64_t store_action(const struct action *action, const char *nodes, const char *actor,
                            bool observed)
{
    bool dry_run = !observed && hub_config()->drain == DRAIN_DRY_RUN;
    log_info("%s%s %s, by %s: %s", dry_run ? "dry run: " : "", verb_names[action->verb], nodes,
             actor, action->reason);
    return db_action_add(
        &(struct action_record){verb_names[action->verb], nodes, action->code, action->reason,
                                actor, (struct findings *)&action->evidence, dry_run,
                                .pending = !observed && !dry_run, .quiet = action->provisional});
}

/* Slurm's view does not show that a reboot is ours, so a hub that dies must find it in the store,
 * or it would ask for a second. */
static int commit_reboot(const struct action *action, int64_t now)
{
    struct node *node = &node_table()->nodes.at[action->nodes.at[0]];
    struct hold before = node->hold;
    policy_record(node, action, hub_config()->drain == DRAIN_DRY_RUN, now);
    int error = db_commit_holds(node_table());
    if (error)
        node->hold = before;
    return error;
}

int64_t drain_submit(const struct action *action, const char *actor)
{
    auto_free char *nodes = cluster_hostlist(node_table(), &action->nodes);
    db_begin(true);
    int64_t id = store_action(action, nodes, actor, false), now = policy_time();
    bool reboots = action->verb == VERB_REBOOT && action->nodes.count;
    /* If the result is lost, a return must not be mistaken for an admin's resume. */
    if (action->verb == VERB_RETURN)
        array_each (index, &action->nodes)
            policy_mark_unconfirmed(&node_table()->nodes.at[*index]);
    if ((reboots                       ? commit_reboot(action, now)
         : action->verb == VERB_RETURN ? db_commit_holds(node_table())
                                       : db_commit()) < 0) {
        array_each (index, &action->nodes)
            node_table()->nodes.at[*index].retry_at = now + RETRY_SOON;
        return -EIO;
    }
    timer_hasten(controller.timer, 0);
    if (hub_config()->drain == DRAIN_DRY_RUN) {
        array_each (index, &action->nodes)
            policy_record(&node_table()->nodes.at[*index], action, true, now);
        return id;
    }
    struct action *queued = array_push(&controller.queued);
    *queued = (struct action){action->verb, action->kind, action->provisional, .id = id,
                              .hostlist = xstrdup(nodes)};
    text_set(queued->code, action->code);
    text_replace(&queued->reason, action->reason);
    return id;
}

/* Someone else's drain is not in the history, unless it took over ours or `rollcall resume` ended
 * it. The node's past gets a note of the others. */
static void note_others_drain(const struct node *node, int64_t now)
{
    const struct hold *hold = &node->hold;
    auto_free char *drained =
        text_format(NOTE_DRAINED_IN_SLURM "%s", text_or(node->reason, "no reason given"));
    if (hold->in_repair && !hold->taken_over)
        db_node_add_note(node, now, drained);
    else if (!hold->in_repair && node->owner == OWNER_NONE && now - hold->resumed_at > REFRESH_WAIT)
        db_node_add_note(node, now, NOTE_RESUMED_IN_SLURM);
}

static void observe(int64_t now)
{
    struct plan noticed = {0};
    bool changed = false;
    auto_free bool *was_in_repair = xcalloc(node_table()->nodes.count + 1, sizeof *was_in_repair);
    array_each (node, &node_table()->nodes)
        was_in_repair[node - node_table()->nodes.at] = node->hold.in_repair;
    policy_observe(node_table(), hub_config(), now, &noticed);
    array_each (node, &node_table()->nodes)
        changed |= node->hold_changed;
    if (changed) {
        db_begin(true);
        array_each (node, &node_table()->nodes)
            if (node->hold.in_repair != was_in_repair[node - node_table()->nodes.at])
                note_others_drain(node, now);
        array_each (action, &noticed.actions) {
            auto_free char *nodes = cluster_hostlist(node_table(), &action->nodes);
            store_action(action, nodes,
                         action->verb == VERB_GIVE_UP || action->verb == VERB_RETURN ? "rollcall"
                                                                                     : "slurm",
                         true);
        }
        db_commit_holds(node_table());
    }
    plan_free(&noticed);
}

void drain_findings(struct findings *out)
{
    findings_append(out, &controller.plan.blames.findings);
    findings_append(out, &controller.plan.findings);
    liveness_findings(out);
    topology_findings(out);
    controller.more_findings(out);
    store_monitor_findings(out);
    db_findings(out);
    array_each (failure, &controller.failures)
        if (clock_wall() - finding_since(failure) < 2 * RETRY_AFTER)
            findings_copy(out, failure);
    if (slurm_error())
        finding_advise(findings_add(out, CODE_HUB_NO_SLURM, SEVERITY_WARN, BLAME_SITE,
                                    "the hub cannot reach slurmctld: %s", slurm_error()),
                       "Until it can, nothing is drained or returned, and states may be old.");
    if (hub_service.config_error.length)
        finding_advise(findings_add(out, CODE_HUB_BAD_CONFIG, SEVERITY_WARN, BLAME_SITE, "%s",
                                    buf_text(&hub_service.config_error)),
                       "The hub runs on its last good config until this is fixed.");
}

static void log_new_findings(void)
{
    auto_findings struct findings findings = {0};
    struct names current = {0};
    drain_findings(&findings);
    array_each (finding, &findings) {
        auto_free char *name = text_format("%s %s", finding->code, text_or(finding->subject, ""));
        names_add(&current, name);
        if (!names_has(&controller.logged, name))
            log_info("%s: %s [%s]", severity_names[finding->severity], finding->summary,
                     finding->code);
    }
    names_free(&controller.logged);
    controller.logged = current;
}

/* A fault from the kernel log stays until an admin has resumed the node. */
static void clear_resumed(void)
{
    array_each (node, &node_table()->nodes) {
        array_each (finding, &node->findings) {
            if (!finding_is_logged_fault(finding) ||
                finding_since(finding) > node->hold.resumed_at || !node->current)
                continue;
            node_send_command(node, &(struct node_command){COMMAND_CLEAR, .code = finding->code});
        }
    }
}

static void run_round(void)
{
    int64_t now = policy_time();
    if (!slurm_error()) {
        observe(now);
        script_queries_send(now);
    }
    clear_resumed();
    plan_free(&controller.plan);
    policy_decide(node_table(), hub_config(), now, &controller.plan);
    log_new_findings();
    failure_notices_send(&controller.plan.blames, now);
    if (!controller.plan.actions.count || slurm_error())
        return;
    if (clock_steady() - controller.heard_at > FRESH_FOR)
        controller.poll_wanted = true;
    else
        array_each (action, &controller.plan.actions)
            drain_submit(action, "rollcall");
}

static void on_tick(void)
{
    int64_t began = clock_steady(), cpu = clock_read(CLOCK_THREAD_CPUTIME_ID);
    service_watch_config(&hub_service);
    liveness_update(controller.plan.confirm_since);
    if (!controller.call.worker && !controller.queued.count)
        run_round();
    int64_t due = (controller.failed_polls ? controller.failed_at : controller.polled_at) +
                  polling_delay(hub_config()->slurm_poll, controller.failed_polls);
    if (!controller.call.worker &&
        (controller.queued.count || controller.poll_wanted || began >= due))
        poll_slurm();
    bool busy = controller.plan.confirm_since || controller.plan.actions.count ||
                controller.queued.count || controller.sent.count;
    controller.busy_since = !busy ? 0 : controller.busy_since ? controller.busy_since : began;
    /* On a very large cluster, rounds keep to a small share of the hub's time. */
    cpu = clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu;
    timer_hasten(controller.timer, min64(max64(TICK, 20 * cpu), 2 * SECOND));
}

bool drain_has_priority(void)
{
    return controller.busy_since && clock_steady() - controller.busy_since < PRIORITY_TIME;
}

bool drain_refresh(struct request *request)
{
    /* An open web page asks all day, so it gets only the hub's regular polls. */
    if (request->via_web_token)
        return false;
    /* Users cannot make the hub ask slurmctld more than once a second. */
    int64_t since = request->arrived - (is_admin(request->uid) ? 0 : FRESH_FOR);
    if (node_table()->nodes.count >= LARGE_NODE_COUNT && !request->body)
        return false;
    if (controller.seen_at >= since || slurm_error() ||
        !request_wait(request, TOPIC_SLURM, REFRESH_WAIT))
        return false;
    if (controller.asked_at < since) {
        controller.poll_wanted = true;
        timer_hasten(controller.timer, 0);
    }
    return true;
}

bool drain_has_view_after(int64_t time)
{
    controller.poll_wanted |= controller.asked_at <= time;
    return controller.seen_at > time;
}

void drain_notice_unknown_node(void)
{
    controller.node_unknown = true;
}

void drain_open(void (*more_findings)(struct findings *out))
{
    controller.more_findings = more_findings;
    db_begin(true);
    db_actions_fail_pending();
    db_commit();
    controller.poll_wanted = true;
    controller.timer = hub_timer(on_tick);
    timer_set(controller.timer, 0);
}

void drain_close(void)
{
    event_free(controller.timer);
    plan_free(&controller.plan);
    actions_free(&controller.queued);
    actions_free(&controller.sent);
    findings_free(&controller.failures);
    names_free(&controller.logged);
    worker_cancel(controller.call.worker);
    script_queries_close();
    salloc_notices_close();
    memset(&controller, 0, sizeof controller);
}

void drain_schedule(int64_t delay)
{
    timer_hasten(controller.timer, delay);
}

const struct plan *drain_plan(void)
{
    return &controller.plan;
}
