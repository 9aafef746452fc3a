/* Runs the policy against the real Slurm.
 *
 * Nothing is decided on an old view: a plan with actions first costs a new look. Each action is
 * stored before it is sent, and is recorded in the policy's memory only for the nodes where Slurm
 * took it. One whose outcome is never heard is found again in the next view, by its reason.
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
#include "hub/drain/script_queries.h"
#include "hub/http/request.h"
#include "hub/policy/polling.h"
#include "hub/slurm/helper.h"
#include "hub/slurm/view.h"

#define SLURM_SAVES_WITHIN (10 * SECOND) /* it puts that off for up to five */
#define TICK (SECOND / 4)
#define FRESH_FOR SECOND
#define REFRESH_WAIT (2 * SECOND)
#define RETRY_AFTER MINUTE
#define RETRY_SOON (10 * SECOND)

/* An action on its way to Slurm. */
struct slurm_request {
    int64_t id; /* in the history */
    enum verb verb;
    enum hold_kind kind;
    bool provisional;
    char code[CODE_SIZE];
    char *nodes, *reason;
};

struct slurm_requests {
    struct slurm_request *at;
    size_t count;
};

static struct {
    struct event *timer;
    struct plan plan; /* the latest, for its findings */
    struct slurm_requests queued, sent;
    int64_t asked_at, seen_at; /* when the latest look, and the latest good one, began */
    int64_t heard_at;          /* when that one ended */
    bool look_wanted;
    struct polling polling;
    json_object *updated; /* slurmctld's update times for the parts of `view`, or NULL */
    int failed_looks;     /* in a row */
    int64_t failed_at;    /* when the latest of them ended */
    void (*more_findings)(struct findings *out);
    struct findings failures; /* what Slurm last refused */
    struct names logged;
} controller;

static void slurm_requests_free(struct slurm_requests *slurm_requests)
{
    array_each (slurm_request, slurm_requests) {
        free(slurm_request->nodes);
        free(slurm_request->reason);
    }
    free(slurm_requests->at);
    *slurm_requests = (struct slurm_requests){0};
}

static void note_failure(const struct slurm_request *slurm_request, const char *error)
{
    struct findings *failures = &controller.failures;
    findings_free(failures);
    struct finding *finding = findings_add(
        failures, CODE_DRAIN_FAILED, SEVERITY_WARN, BLAME_SITE, "Slurm did not %s %s: %s",
        verb_names[slurm_request->verb], slurm_request->nodes, error);
    finding_advise(finding, "The hub must run as root, SlurmUser or a Slurm admin%s",
                   slurm_request->verb == VERB_REBOOT
                       ? ", and slurm.conf needs a RebootProgram. It tries again in a day."
                       : ". It tries again in a minute.");
    finding_set_nodes(finding, slurm_request->nodes);
    finding_set_number(finding, "since", clock_wall());
}

static void settle(const struct slurm_request *slurm_request, json_object *result,
                   const char *error)
{
    auto_names struct names done = {0}, asked = {0};
    struct action action = {.verb = slurm_request->verb,
                            .kind = slurm_request->kind,
                            .provisional = slurm_request->provisional};
    int64_t now = policy_time();
    text_set(action.code, slurm_request->code);
    hostlist_expand(&done, text_or(json_text(result, "done"), ""));
    array_each (name, &done) {
        struct node *node = cluster_find(node_table(), *name);
        if (node && slurm_request->verb != VERB_REBOOT) /* which was recorded beforehand */
            policy_record(node, &action, false, now);
    }

    const char *refusal = json_text(result, "error");
    const char *skipped = text_or(json_text(result, "skipped"), NULL);
    auto_free char *note =
        skipped ? text_format("%s: left alone, being held by someone else or away", skipped) : NULL;
    error = result ? refusal : error;
    db_action_set_outcome(slurm_request->id,
                          error        ? "failed"
                          : done.count ? "done"
                                       : "skipped",
                          error ? error : note);
    if (refusal)
        note_failure(slurm_request, refusal);
    /* Should the policy ask for the same again, it must not do so in every round. */
    if (slurm_request->kind != HOLD_ADMIN)
        hostlist_expand(&asked, refusal ? slurm_request->nodes : text_or(skipped, ""));
    array_each (name, &asked) {
        struct node *node = cluster_find(node_table(), *name);
        if (node)
            node->retry_at = now + (refusal ? RETRY_AFTER : RETRY_SOON);
        if (node && slurm_request->verb == VERB_REBOOT) {
            node->hold.reboot = REBOOT_NONE;
            node->hold_changed = true;
        }
    }
}

/* The reply has only the parts of the view that slurmctld has updated since the last one. */
static void update_view(json_object *reply)
{
    json_object *parts = json_member(reply, "view", json_type_object);
    json_drop(&controller.updated);
    controller.updated = json_object_get(json_member(reply, "updated", json_type_object));
    if (parts && slurm_view_update(parts))
        node_table_update();
}

static bool is_unsaved(const struct node *node, int64_t seen)
{
    const struct hold *hold = &node->hold;
    return hold->kind != HOLD_NONE && !hold->dry_run && seen < hold->began + SLURM_SAVES_WITHIN;
}

/* A drain that Slurm has lost must not pass for an admin's resume. `started` is in whole seconds.
 */
static void notice_slurm_restart(int64_t started)
{
    int64_t seen = clock_wall() - (clock_steady() - controller.seen_at);
    if (started + SECOND <= seen)
        return;
    array_each (node, &node_table()->nodes)
        if (is_unsaved(node, seen))
            policy_mark_unconfirmed(node);
}

static void on_reply(json_object *reply, const char *error)
{
    json_object *results = json_list(reply, "results");
    if (controller.sent.count) {
        db_begin(true);
        for (size_t i = 0; i < controller.sent.count; i++)
            settle(&controller.sent.at[i],
                   i < json_length(results) ? json_object_array_get_idx(results, i) : NULL, error);
        db_commit_holds(node_table());
        slurm_requests_free(&controller.sent);
    }
    slurm_set_error(reply ? NULL : error);
    if (reply) {
        notice_slurm_restart(json_number(reply, "started", 0));
        controller.seen_at = controller.asked_at;
        controller.heard_at = clock_steady();
        controller.failed_looks = 0;
        update_view(reply);
    } else {
        controller.failed_looks++;
        controller.failed_at = clock_steady();
        controller.polling = (struct polling){0};
    }
    /* The round comes first, so that those who waited see its findings. */
    event_active(controller.timer, EV_TIMEOUT, 0);
    requests_wake(TOPIC_SLURM);
}

static void talk(void)
{
    auto_json json_object *question = json_object_new_object();
    json_object *list = json_set_list(question, "errands");
    array_each (slurm_request, &controller.queued) {
        json_object *item = json_append_object(list);
        json_set_text(item, "verb", verb_names[slurm_request->verb]);
        json_set_text(item, "nodes", slurm_request->nodes);
        json_set_text(item, "reason", slurm_request->reason);
        json_set_flag(item, "by_admin", slurm_request->kind == HOLD_ADMIN);
    }
    enum poll_scope scope = polling_begin(
        &controller.polling, controller.look_wanted || controller.queued.count, clock_steady());
    if (scope != POLL_ALL && controller.updated)
        json_set(question, "updated", json_object_get(controller.updated));
    json_set_flag(question, "nodes_first", scope == POLL_NODES);
    controller.sent = controller.queued;
    controller.queued = (struct slurm_requests){0};
    controller.asked_at = clock_steady();
    controller.look_wanted = false;
    slurm_ask(question, on_reply);
}

static int64_t write_down(const struct action *action, const char *nodes, const char *actor,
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
    if (!nodes)
        return -ENOMEM;
    db_begin(true);
    int64_t id = write_down(action, nodes, actor, false), now = policy_time();
    bool reboots = action->verb == VERB_REBOOT && action->nodes.count;
    /* Should the outcome never be heard, a return must not pass for an admin's resume. */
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
    struct slurm_request *slurm_request = array_push(&controller.queued);
    if (!slurm_request)
        return -ENOMEM;
    *slurm_request = (struct slurm_request){
        .id = id, .verb = action->verb, .kind = action->kind, .provisional = action->provisional};
    text_set(slurm_request->code, action->code);
    text_replace(&slurm_request->nodes, nodes);
    text_replace(&slurm_request->reason, action->reason);
    return id;
}

static void observe(int64_t now)
{
    struct plan noticed = {0};
    bool changed = false;
    policy_observe(node_table(), hub_config(), now, &noticed);
    array_each (node, &node_table()->nodes)
        changed |= node->hold_changed;
    if (changed) {
        db_begin(true);
        array_each (action, &noticed.actions) {
            auto_free char *nodes = cluster_hostlist(node_table(), &action->nodes);
            write_down(action, text_or(nodes, "?"),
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
                       "The hub runs on its last good config until this is mended.");
}

static void log_news(void)
{
    auto_findings struct findings findings = {0};
    struct names standing = {0};
    drain_findings(&findings);
    array_each (finding, &findings) {
        auto_free char *name = text_format("%s %s", finding->code, text_or(finding->subject, ""));
        if (name && names_add(&standing, name) == 0 && !names_has(&controller.logged, name))
            log_info("%s: %s [%s]", severity_names[finding->severity], finding->summary,
                     finding->code);
    }
    names_free(&controller.logged);
    controller.logged = standing;
}

/* A fatal log line stands on its node until an admin has resumed that. */
static void clear_resumed(void)
{
    array_each (node, &node_table()->nodes) {
        array_each (finding, &node->findings) {
            if (!finding_is_logged_fault(finding) ||
                finding_since(finding) > node->hold.resumed_at || !node->current)
                continue;
            json_object *command = json_object_new_object();
            json_set_text(command, "type", "clear");
            json_set_text(command, "code", finding->code);
            node_send_command(node, command);
        }
    }
}

static void on_script_answer(void)
{
    drain_schedule(0);
}

static void run_round(void)
{
    int64_t now = policy_time();
    if (!slurm_error()) {
        observe(now);
        script_queries_send(now, on_script_answer);
    }
    clear_resumed();
    plan_free(&controller.plan);
    policy_decide(node_table(), hub_config(), now, &controller.plan);
    log_news();
    if (!controller.plan.actions.count || slurm_error())
        return;
    if (clock_steady() - controller.heard_at > FRESH_FOR)
        controller.look_wanted = true;
    else
        array_each (action, &controller.plan.actions)
            drain_submit(action, "rollcall");
}

static void on_tick(void)
{
    int64_t began = clock_steady();
    service_watch_config(&hub_service);
    liveness_update(controller.plan.confirm_since);
    if (!slurm_is_busy() && !controller.queued.count)
        run_round();
    int64_t due = (controller.failed_looks ? controller.failed_at : controller.asked_at) +
                  polling_delay(hub_config()->slurm_poll, controller.failed_looks);
    if (!slurm_is_busy() && (controller.queued.count || controller.look_wanted || began >= due))
        talk();
    /* On a very large cluster, rounds keep to a small share of the hub's time. */
    timer_hasten(controller.timer, min64(max64(TICK, 20 * (clock_steady() - began)), 2 * SECOND));
}

bool drain_refresh(struct request *request)
{
    if (request->via_web_token) /* an open page asks all day, and makes do with the hub's own
                                   polling */
        return false;
    /* Users cannot make the hub ask slurmctld more than once a second. */
    int64_t since = request->arrived - (is_admin(request->uid) ? 0 : FRESH_FOR);
    if (node_table()->nodes.count >= LARGE_NODE_COUNT && !request->body)
        return false;
    if (controller.seen_at >= since || slurm_error() ||
        !request_wait(request, TOPIC_SLURM, REFRESH_WAIT))
        return false;
    if (controller.asked_at < since) {
        controller.look_wanted = true;
        timer_hasten(controller.timer, 0);
    }
    return true;
}

void drain_open(void (*more_findings)(struct findings *out))
{
    controller.more_findings = more_findings;
    db_begin(true);
    db_actions_fail_pending();
    db_commit();
    controller.look_wanted = true;
    controller.timer = hub_timer(on_tick);
    timer_set(controller.timer, 0);
}

void drain_close(void)
{
    event_free(controller.timer);
    plan_free(&controller.plan);
    slurm_requests_free(&controller.queued);
    slurm_requests_free(&controller.sent);
    findings_free(&controller.failures);
    names_free(&controller.logged);

    json_drop(&controller.updated);
    script_queries_close();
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
