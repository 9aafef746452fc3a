/* Runs the policy against the real Slurm.
 *
 * Nothing is decided on an old view: a plan with actions first costs a new look. Each action is
 * stored before it is sent, and is recorded in the policy's memory only for the nodes where Slurm
 * took it. One whose outcome is never heard is found again in the next view, by its reason.
 */
#include "base/clock.h"
#include "hub.h"
#include "script_queries.h"

#define TICK (SECOND / 4)
#define FRESH_FOR SECOND
#define REFRESH_WAIT (2 * SECOND)
#define RETRY_AFTER MINUTE
#define RETRY_SOON (10 * SECOND)

static void errands_free(struct errands *errands)
{
    array_each (errand, errands) {
        free(errand->nodes);
        free(errand->reason);
    }
    free(errands->at);
    *errands = (struct errands){0};
}

static void note_failure(struct hub *hub, const struct errand *errand, const char *error)
{
    struct findings *failures = &hub->drainer.failures;
    findings_free(failures);
    struct finding *finding =
        findings_add(failures, CODE_DRAIN_FAILED, SEVERITY_WARN, BLAME_SITE,
                     "Slurm did not %s %s: %s", verb_names[errand->verb], errand->nodes, error);
    finding_advise(finding, "The hub must run as root, SlurmUser or a Slurm admin%s",
                   errand->verb == VERB_REBOOT
                       ? ", and slurm.conf needs a RebootProgram. It tries again in a day."
                       : ". It tries again in a minute.");
    finding_set_nodes(finding, errand->nodes);
    finding_set_number(finding, "since", clock_wall());
}

static void settle(struct hub *hub, const struct errand *errand, json_object *result,
                   const char *error)
{
    auto_names struct names done = {0}, asked = {0};
    struct action action = {
        .verb = errand->verb, .kind = errand->kind, .provisional = errand->provisional};
    int64_t now = trouble_now(hub);
    text_set(action.code, errand->code);
    hostlist_expand(&done, text_or(json_text(result, "done"), ""));
    array_each (name, &done) {
        struct node *node = cluster_find(&hub->cluster, *name);
        if (node && errand->verb != VERB_REBOOT) /* which was recorded beforehand */
            policy_record(node, &action, false, now);
    }

    const char *refusal = json_text(result, "error");
    const char *skipped = text_or(json_text(result, "skipped"), NULL);
    auto_free char *note =
        skipped ? text_format("%s: left alone, being held by someone else or away", skipped) : NULL;
    error = result ? refusal : error;
    record_outcome(hub, errand->id,
                   error        ? "failed"
                   : done.count ? "done"
                                : "skipped",
                   error ? error : note);
    if (refusal)
        note_failure(hub, errand, refusal);
    /* Should the policy ask for the same again, it must not do so in every round. */
    if (errand->kind != HOLD_ADMIN)
        hostlist_expand(&asked, refusal ? errand->nodes : text_or(skipped, ""));
    array_each (name, &asked) {
        struct node *node = cluster_find(&hub->cluster, *name);
        if (node)
            node->retry_at = now + (refusal ? RETRY_AFTER : RETRY_SOON);
        if (node && errand->verb == VERB_REBOOT) {
            node->hold.reboot = REBOOT_NONE;
            node->hold_changed = true;
        }
    }
}

/* The reply has only the parts of the view that slurmctld has updated since the last one. */
static void update_view(struct hub *hub, json_object *reply)
{
    json_object *parts = json_member(reply, "view", json_type_object);
    bool changed = false;
    json_drop(&hub->drainer.updated);
    hub->drainer.updated = json_object_get(json_member(reply, "updated", json_type_object));
    if (!parts)
        return;
    if (!hub->view)
        hub->view = json_object_new_object();
    json_object_object_foreach (parts, name, part) {
        changed |= !json_object_equal(part, json_object_object_get(hub->view, name));
        json_object_object_add(hub->view, name, json_object_get(part));
    }
    if (changed)
        roster_update(hub);
}

static void on_reply(struct hub *hub, json_object *reply, const char *error)
{
    struct drainer *drainer = &hub->drainer;
    json_object *results = json_list(reply, "results");
    if (drainer->sent.count) {
        store_begin(&hub->store, true);
        for (size_t i = 0; i < drainer->sent.count; i++)
            settle(hub, &drainer->sent.at[i],
                   i < json_length(results) ? json_object_array_get_idx(results, i) : NULL, error);
        record_commit_holds(hub);
        errands_free(&drainer->sent);
    }
    text_replace(&drainer->no_slurm, reply ? NULL : error);
    if (reply) {
        trouble_notice_restart(hub, json_number(reply, "started", 0));
        drainer->seen_at = drainer->asked_at;
        drainer->heard_at = clock_steady();
        drainer->failed_looks = 0;
        update_view(hub, reply);
    } else {
        drainer->failed_looks++;
        drainer->failed_at = clock_steady();
        drainer->polling = (struct polling){0};
    }
    /* The round comes first, so that those who waited see its findings. */
    event_active(drainer->timer, EV_TIMEOUT, 0);
    requests_wake(hub, TOPIC_SLURM);
}

static void talk(struct hub *hub)
{
    struct drainer *drainer = &hub->drainer;
    auto_json json_object *question = json_object_new_object();
    json_object *list = json_set_list(question, "errands");
    array_each (errand, &drainer->queued) {
        json_object *item = json_append_object(list);
        json_set_text(item, "verb", verb_names[errand->verb]);
        json_set_text(item, "nodes", errand->nodes);
        json_set_text(item, "reason", errand->reason);
        json_set_flag(item, "by_admin", errand->kind == HOLD_ADMIN);
    }
    enum poll_scope scope = polling_begin(
        &drainer->polling, drainer->look_wanted || drainer->queued.count, clock_steady());
    if (scope != POLL_ALL && drainer->updated)
        json_set(question, "updated", json_object_get(drainer->updated));
    json_set_flag(question, "nodes_first", scope == POLL_NODES);
    drainer->sent = drainer->queued;
    drainer->queued = (struct errands){0};
    drainer->asked_at = clock_steady();
    drainer->look_wanted = false;
    slurm_ask(hub, question, on_reply);
}

static int64_t write_down(struct hub *hub, const struct action *action, const char *nodes,
                          const char *actor, bool observed)
{
    bool dry_run = !observed && hub->service.config.drain == DRAIN_DRY_RUN;
    log_info("%s%s %s, by %s: %s", dry_run ? "dry run: " : "", verb_names[action->verb], nodes,
             actor, action->reason);
    return record_action(hub, &(struct deed){verb_names[action->verb], nodes, action->code,
                                             action->reason, actor, &action->evidence, dry_run,
                                             .pending = !observed && !dry_run,
                                             .quiet = action->provisional});
}

/* Slurm's view does not show that a reboot is ours, so a hub that dies must find it in the store,
 * or it would ask for a second. */
static int commit_reboot(struct hub *hub, const struct action *action, int64_t now)
{
    struct node *node = &hub->cluster.nodes.at[action->nodes.at[0]];
    struct hold before = node->hold;
    policy_record(node, action, hub->service.config.drain == DRAIN_DRY_RUN, now);
    int error = record_commit_holds(hub);
    if (error)
        node->hold = before;
    return error;
}

int64_t drainer_take(struct hub *hub, const struct action *action, const char *actor)
{
    auto_free char *nodes = cluster_hostlist(&hub->cluster, &action->nodes);
    if (!nodes)
        return -ENOMEM;
    store_begin(&hub->store, true);
    int64_t id = write_down(hub, action, nodes, actor, false), now = trouble_now(hub);
    bool reboots = action->verb == VERB_REBOOT && action->nodes.count;
    /* Should the outcome never be heard, a return must not pass for an admin's resume. */
    if (action->verb == VERB_RETURN)
        array_each (index, &action->nodes)
            policy_mark_unconfirmed(&hub->cluster.nodes.at[*index]);
    if ((reboots                       ? commit_reboot(hub, action, now)
         : action->verb == VERB_RETURN ? record_commit_holds(hub)
                                       : record_commit(hub)) < 0) {
        array_each (index, &action->nodes)
            hub->cluster.nodes.at[*index].retry_at = now + RETRY_SOON;
        return -EIO;
    }
    timer_hasten(hub->drainer.timer, 0);
    if (hub->service.config.drain == DRAIN_DRY_RUN) {
        array_each (index, &action->nodes)
            policy_record(&hub->cluster.nodes.at[*index], action, true, now);
        return id;
    }
    struct errand *errand = array_push(&hub->drainer.queued);
    if (!errand)
        return -ENOMEM;
    *errand = (struct errand){
        .id = id, .verb = action->verb, .kind = action->kind, .provisional = action->provisional};
    text_set(errand->code, action->code);
    text_replace(&errand->nodes, nodes);
    text_replace(&errand->reason, action->reason);
    return id;
}

static void observe(struct hub *hub, int64_t now)
{
    struct plan noticed = {0};
    bool changed = false;
    policy_observe(&hub->cluster, &hub->service.config, now, &noticed);
    array_each (node, &hub->cluster.nodes)
        changed |= node->hold_changed;
    if (changed) {
        store_begin(&hub->store, true);
        array_each (action, &noticed.actions) {
            auto_free char *nodes = cluster_hostlist(&hub->cluster, &action->nodes);
            write_down(hub, action, text_or(nodes, "?"),
                       action->verb == VERB_GIVE_UP || action->verb == VERB_RETURN ? "rollcall"
                                                                                   : "slurm",
                       true);
        }
        record_commit_holds(hub);
    }
    plan_free(&noticed);
}

void drainer_findings(const struct hub *hub, struct findings *out)
{
    const struct drainer *drainer = &hub->drainer;
    findings_append(out, &drainer->plan.blames.findings);
    findings_append(out, &drainer->plan.findings);
    findings_append(out, &hub->silences);
    topology_findings(hub, out);
    notifier_findings(hub, out);
    trouble_findings(hub, out);
    array_each (failure, &drainer->failures)
        if (clock_wall() - finding_since(failure) < 2 * RETRY_AFTER)
            findings_copy(out, failure);
    if (drainer->no_slurm)
        finding_advise(findings_add(out, CODE_HUB_NO_SLURM, SEVERITY_WARN, BLAME_SITE,
                                    "the hub cannot reach slurmctld: %s", drainer->no_slurm),
                       "Until it can, nothing is drained or returned, and states may be old.");
    if (hub->service.config_error.length)
        finding_advise(findings_add(out, CODE_HUB_BAD_CONFIG, SEVERITY_WARN, BLAME_SITE, "%s",
                                    buf_text(&hub->service.config_error)),
                       "The hub runs on its last good config until this is mended.");
}

static void log_news(struct hub *hub)
{
    auto_findings struct findings findings = {0};
    struct names standing = {0};
    drainer_findings(hub, &findings);
    array_each (finding, &findings) {
        auto_free char *name = text_format("%s %s", finding->code, text_or(finding->subject, ""));
        if (name && names_add(&standing, name) == 0 && !names_has(&hub->drainer.logged, name))
            log_info("%s: %s [%s]", severity_names[finding->severity], finding->summary,
                     finding->code);
    }
    names_free(&hub->drainer.logged);
    hub->drainer.logged = standing;
}

/* A fatal log line stands on its node until an admin has resumed that. */
static void clear_resumed(struct hub *hub)
{
    array_each (node, &hub->cluster.nodes) {
        array_each (finding, &node->findings) {
            if (!finding_is_logged_fault(finding) ||
                finding_since(finding) > node->hold.resumed_at || !node->current)
                continue;
            json_object *order = json_object_new_object();
            json_set_text(order, "type", "clear");
            json_set_text(order, "code", finding->code);
            roster_order(node, order);
        }
    }
}

static void run_round(struct hub *hub)
{
    struct drainer *drainer = &hub->drainer;
    int64_t now = trouble_now(hub);
    if (!drainer->no_slurm) {
        observe(hub, now);
        script_queries_send(hub, now);
    }
    clear_resumed(hub);
    plan_free(&drainer->plan);
    policy_decide(&hub->cluster, &hub->service.config, now, &drainer->plan);
    log_news(hub);
    if (!drainer->plan.actions.count || drainer->no_slurm)
        return;
    if (clock_steady() - drainer->heard_at > FRESH_FOR)
        drainer->look_wanted = true;
    else
        array_each (action, &drainer->plan.actions)
            drainer_take(hub, action, "rollcall");
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct hub *hub = context;
    struct drainer *drainer = &hub->drainer;
    int64_t began = clock_steady();
    service_watch_config(&hub->service);
    roster_notice_silence(hub);
    if (!hub->slurm.worker && !drainer->queued.count)
        run_round(hub);
    int64_t due = (drainer->failed_looks ? drainer->failed_at : drainer->asked_at) +
                  polling_delay(hub->service.config.slurm_poll, drainer->failed_looks);
    if (!hub->slurm.worker && (drainer->queued.count || drainer->look_wanted || began >= due))
        talk(hub);
    /* On a very large cluster, rounds keep to a small share of the hub's time. */
    timer_hasten(drainer->timer, min64(max64(TICK, 20 * (clock_steady() - began)), 2 * SECOND));
}

bool drainer_refresh(struct request *request)
{
    struct drainer *drainer = &request->hub->drainer;
    if (request->via_web_token) /* an open page asks all day, and makes do with the hub's own
                                   polling */
        return false;
    /* Users cannot make the hub ask slurmctld more than once a second. */
    int64_t since = request->arrived - (is_admin(request->hub, request->uid) ? 0 : FRESH_FOR);
    if (request->hub->cluster.nodes.count >= LARGE_NODE_COUNT && !request->body)
        return false;
    if (drainer->seen_at >= since || drainer->no_slurm ||
        !request_wait(request, TOPIC_SLURM, REFRESH_WAIT))
        return false;
    if (drainer->asked_at < since) {
        drainer->look_wanted = true;
        timer_hasten(drainer->timer, 0);
    }
    return true;
}

void drainer_open(struct hub *hub)
{
    store_begin(&hub->store, true);
    store_run(
        &hub->store,
        "UPDATE action SET outcome = 'failed', error = 'the hub stopped before Slurm answered'"
        " WHERE outcome = 'pending'",
        {0});
    record_commit(hub);
    hub->drainer.look_wanted = true;
    hub->drainer.timer = timer_new(&hub->service, on_tick, hub);
    timer_set(hub->drainer.timer, 0);
}

void drainer_close(struct hub *hub)
{
    struct drainer *drainer = &hub->drainer;
    event_free(drainer->timer);
    plan_free(&drainer->plan);
    errands_free(&drainer->queued);
    errands_free(&drainer->sent);
    findings_free(&drainer->failures);
    names_free(&drainer->logged);
    free(drainer->no_slurm);
    json_drop(&drainer->updated);
    script_queries_close();
}
