/* Decides what to drain and what to return. The manual states the rules. */
#include "finding/codes.h"
#include "hub/policy/job_scripts.h"
#include "hub/policy/mounts.h"
#include "hub/policy/policy.h"
#include "hub/policy/quorum.h"
#include "hub/policy/quota.h"
#include "hub/policy/repair.h"

/* A whole cluster can fail in maintenance. Its drains are spread over several rounds. */
#define MAX_MAINTENANCE_ACTIONS 100

struct round {
    const struct cluster *cluster;
    const struct config *config;
    int64_t now;
    struct plan *plan;
    struct quotas quotas;
    struct quorum quorum;
    bool *unconfirmed;         /* by node: its module's drain waits for the rest of the cluster */
    bool *decided, *waiting;   /* by node: has an action; is kept in service by a limit */
    const struct quota *limit; /* the first one met */
};

static size_t index_of(const struct round *round, const struct node *node)
{
    return (size_t)(node - round->cluster->nodes.at);
}

/* Whether the node is Rollcall's to act on in this round, be it present or absent. */
static bool is_available(const struct round *round, const struct node *node)
{
    bool real_hold = node->hold.kind != HOLD_NONE && !node->hold.dry_run;
    return node->owner != OWNER_OTHER && node->hold.kind != HOLD_ADMIN &&
           round->now >= node->retry_at && !round->decided[index_of(round, node)] &&
           !(real_hold && round->config->drain == DRAIN_DRY_RUN);
}

static bool may_touch(const struct round *round, const struct node *node)
{
    return !node->absent && is_available(round, node);
}

/* A time ahead of the clock means that the clock was set back: do not wait for it. */
static bool has_gathered(const struct round *round, int64_t since, int64_t time)
{
    return round->now - since >= time || since > round->now;
}

static void add_evidence(struct action *action, const struct node *node)
{
    array_each (finding, &node->findings)
        if (finding_is_fault(finding))
            finding_set_nodes(findings_copy(&action->evidence, finding), node->name);
}

static struct action *act(struct round *round, enum verb verb, enum hold_kind kind,
                          const struct finding *why, const struct indexes *nodes)
{
    if (!nodes->count)
        return NULL;
    struct action *action = plan_add(round->plan, verb, kind, why->code, why->summary);
    array_each (index, nodes) {
        indexes_add(&action->nodes, *index);
        round->decided[*index] = true;
    }
    return action;
}

static bool make_room(struct round *round, const struct indexes *nodes)
{
    const struct quota *limit = quotas_take(&round->quotas, nodes);
    array_each (index, nodes)
        round->waiting[*index] = limit != NULL;
    if (!round->limit)
        round->limit = limit;
    return !limit;
}

static void decide_module(struct round *round, const struct module_fault *module_fault)
{
    const struct indexes *members = &round->cluster->modules.at[module_fault->module].members;
    const struct finding *why = &round->plan->blames.findings.at[module_fault->finding];
    struct indexes fresh = {0}, held = {0};
    array_each (index, members) {
        const struct node *node = &round->cluster->nodes.at[*index];
        if (!may_touch(round, node) || !node->in_scope || node_mutes(node, why->code, round->now) ||
            module_fault->since <= node->hold.resumed_at || node->hold.kind == HOLD_MODULE)
            continue;
        indexes_add(node->hold.kind == HOLD_NONE || node->hold.provisional ? &fresh : &held,
                    *index);
    }
    bool confirmed = (fresh.count || held.count) && quorum_for_module(&round->quorum, module_fault);
    array_each (index, &fresh)
        round->unconfirmed[*index] = !confirmed;
    if (confirmed && has_gathered(round, module_fault->formed, GATHER_TIME) &&
        make_room(round, &fresh)) {
        for (enum verb verb = VERB_DRAIN; verb <= VERB_RELABEL; verb++) {
            struct action *action =
                act(round, verb, HOLD_MODULE, why, verb == VERB_DRAIN ? &fresh : &held);
            if (!action)
                continue;
            findings_copy(&action->evidence, why);
            array_each (index, members)
                add_evidence(action, &round->cluster->nodes.at[*index]);
        }
    }
    free(fresh.at);
    free(held.at);
}

/* A sampled fault that is part of a module's fault gathers for as long as that does. Otherwise the
 * first node would be drained alone, and relabelled a moment later. */
static bool fault_has_gathered(const struct round *round, const struct node *node,
                               const struct finding *fault)
{
    int64_t since = finding_since(fault);
    if (finding_is_logged_fault(fault))
        return has_gathered(round, since, GATHER_FATAL);
    const struct module_fault *module = blames_module_fault(&round->plan->blames, node->module);
    if (module && text_equal(module->shared, code_find(fault->code)->shared))
        since = max64(since, module->formed);
    return has_gathered(round, since, GATHER_TIME);
}

/* Whether enough is known of the other nodes to blame this one. The quorum comes first, so that the
 * hub asks them during the gathering time. */
static bool is_ready(struct round *round, const struct node *node, const struct finding *fault)
{
    return (node->hold.kind != HOLD_NONE || quorum_for_node(&round->quorum, node, fault)) &&
           !(round->unconfirmed[index_of(round, node)] && code_find(fault->code)->shared) &&
           fault_has_gathered(round, node, fault);
}

/* The fault to hold the node for, preferring the one that it is already held for. */
static const struct finding *cause(struct round *round, const struct node *node)
{
    const struct finding *found = NULL;
    array_each (finding, &node->findings) {
        if (finding_is_fault(finding) && text_equal(finding->code, node->hold.code))
            return finding;
        if (!found && node_suffers(node, finding, round->now) &&
            finding_since(finding) > node->hold.resumed_at &&
            !blames_in_grace(&round->plan->blames, round->config, node, finding, round->now) &&
            is_ready(round, node, finding))
            found = finding;
    }
    return found;
}

/* A module's members return together: the time when the last of those that pass is due, or 0 if
 * none passes. */
static int64_t module_due(const struct round *round, size_t module)
{
    int64_t due = 0;
    if (module == NO_MODULE)
        return 0;
    array_each (index, &round->cluster->modules.at[module].members) {
        const struct node *node = &round->cluster->nodes.at[*index];
        int64_t wait = hold_time(&node->hold, round->config);
        if (node->hold.kind == HOLD_MODULE && node->passing_since && wait >= 0)
            due = max64(due, node->passing_since + wait);
    }
    return due;
}

static void decide_node(struct round *round, const struct node *node)
{
    const struct finding *fault =
        may_touch(round, node) && node->current ? cause(round, node) : NULL;
    size_t index = index_of(round, node);
    struct indexes alone = {&index, 1};
    struct action *action = NULL;
    if (!fault)
        return;
    if (node->hold.kind == HOLD_NONE) {
        if (node->in_scope && make_room(round, &alone))
            action = act(round, VERB_DRAIN, HOLD_NODE, fault, &alone);
    } else if (node->hold.kind == HOLD_NODE
                   ? !text_equal(fault->code, node->hold.code)
                   : !blames_module_fault(&round->plan->blames, node->module) &&
                         !module_due(round, node->module)) {
        action = act(round, VERB_RELABEL, HOLD_NODE, fault, &alone);
    }
    if (action)
        add_evidence(action, node);
}

/* Adds the node to the action with this verb, code and summary, which it makes if there is none. */
static struct action *act_together(struct round *round, const struct node *node, enum verb verb,
                                   enum hold_kind kind, const char *code, const char *summary)
{
    struct plan *plan = round->plan;
    struct action *action = plan_add(plan, verb, kind, code, summary);
    action->provisional = kind != HOLD_ADMIN && (node->hold.provisional || verb == VERB_DRAIN);
    for (struct action *known = plan->actions.at; known < action; known++) {
        if (known->verb == verb && known->provisional == action->provisional &&
            text_equal(known->code, code) && text_equal(known->reason, action->reason)) {
            free(action->reason);
            plan->actions.count--;
            action = known;
        }
    }
    indexes_add(&action->nodes, index_of(round, node));
    round->decided[index_of(round, node)] = true;
    return action;
}

static void return_node(struct round *round, const struct node *node, const char *summary)
{
    if (job_scripts_passed(node, round->now))
        act_together(round, node, VERB_RETURN, HOLD_NONE, node->hold.code, summary);
}

/* A fault that is not the site's, preferably the one that the node is held for. */
static const struct finding *own_fault(const struct round *round, const struct node *node)
{
    const struct blames *blames = &round->plan->blames;
    const struct finding *found = NULL;
    array_each (finding, &node->findings) {
        const char *mount = fault_shared_mount(finding);
        if (node_suffers(node, finding, round->now) &&
            finding_since(finding) > node->hold.resumed_at && !blames_cover(blames, finding) &&
            !(mount && names_has(&blames->unblamed_mounts, mount)) &&
            (!found || text_equal(finding->code, node->hold.code)))
            found = finding;
    }
    return found;
}

/* A reservation can be deleted at any moment, and Slurm then starts a job at once. So a node that
 * fails in maintenance is drained there, provisionally. */
static void decide_in_maintenance(struct round *round, const struct node *node)
{
    bool held = node->hold.kind != HOLD_NONE;
    if (!node->current || !node->in_scope || !is_available(round, node) ||
        (held && !node->hold.provisional) || round->plan->actions.count >= MAX_MAINTENANCE_ACTIONS)
        return;
    const struct finding *fault = own_fault(round, node);
    if (!fault || text_equal(fault->code, node->hold.code))
        return;
    struct action *action = act_together(round, node, held ? VERB_RELABEL : VERB_DRAIN, HOLD_NODE,
                                         fault->code, fault->summary);
    if (!action->evidence.count)
        add_evidence(action, node);
}

/* A provisional hold becomes an ordinary one, or ends if the rules allow none. */
static void decide_after_maintenance(struct round *round, const struct node *node)
{
    if (!node->current || node->passing_since || !may_touch(round, node))
        return;
    const struct finding *fault = own_fault(round, node);
    size_t index = index_of(round, node);
    struct indexes alone = {&index, 1};
    if (!fault) {
        if (findings_reach(&node->findings, SEVERITY_FAIL))
            return_node(round, node,
                        "its maintenance is over, and its fault is the site's or muted");
    } else if (blames_in_grace(&round->plan->blames, round->config, node, fault, round->now)) {
        return; /* it stays drained until it is known whose fault this is */
    } else if (make_room(round, &alone)) {
        add_evidence(act(round, VERB_DRAIN, HOLD_NODE, fault, &alone), node);
    } else {
        return_node(round, node, "its maintenance is over, and the drain limit is reached");
    }
}

static void decide_lost_reason(struct round *round, const struct node *node)
{
    if (!node_lost_reason(node) || round->config->drain != DRAIN_ON ||
        round->now < node->retry_at || round->decided[index_of(round, node)])
        return;
    const struct finding *fault = findings_find(&node->findings, node->hold.code);
    struct action *action =
        act_together(round, node, VERB_RELABEL, node->hold.kind, node->hold.code,
                     fault ? fault->summary : "still drained after it was powered up");
    add_evidence(action, node);
}

/* Slurm would have drained the node until an admin resumed it, so Rollcall does the same. */
static void decide_script_failure(struct round *round, const struct node *node)
{
    if (!node->script_failure || !is_available(round, node) || (node->absent && !node->maintenance))
        return;
    struct action *action = act_together(round, node, VERB_DRAIN, HOLD_ADMIN,
                                         CODE_NODE_SCRIPT_FAILED, node->script_failure);
    finding_set_nodes(findings_add(&action->evidence, action->code, SEVERITY_FAIL, BLAME_NODE, "%s",
                                   node->script_failure),
                      node->name);
}

/* No job wakes a drained node, so one that was suspended before it passed is powered up to be
 * checked again: after `hold`, and then at doubling intervals of at most a day. */
static void decide_power_up(struct round *round, const struct node *node)
{
    const struct hold *hold = &node->hold;
    if (!node->powered_down || hold->kind == HOLD_NONE || hold->dry_run ||
        !is_available(round, node) || hold_time(hold, round->config) < 0 ||
        (node->passing_since && job_scripts_passed(node, round->now)))
        return;
    int64_t wait = min64(max64(round->config->hold, SECOND) << min64(hold->power_ups, 17), DAY);
    if (round->now - max64(hold->began, hold->powered_up_at) >= wait)
        act_together(round, node, VERB_POWER_UP, hold->kind, hold->code,
                     "suspended while drained; it must run to be checked again");
}

static void decide_return(struct round *round, const struct node *node)
{
    int64_t wait = hold_time(&node->hold, round->config);
    if (node->hold.kind == HOLD_NONE || !node->passing_since || wait < 0 ||
        !is_available(round, node) || (node->absent && !node->maintenance && !node->powered_down) ||
        round->now - node->passing_since < wait ||
        (node->hold.kind == HOLD_MODULE && round->now < module_due(round, node->module)))
        return;

    auto_free char *summary = text_format("passed its checks for %s", text_duration(wait).text);
    return_node(round, node, node->hold.provisional ? "passes its checks again" : summary);
}

static void report_waiting(const struct round *round)
{
    auto_names struct names kept = {0}, relapsing = {0};
    array_each (node, &round->cluster->nodes) {
        if (round->waiting[index_of(round, node)])
            names_add(&kept, node->name);
        if (node->hold.kind != HOLD_NONE && node->hold.kind != HOLD_ADMIN &&
            node->hold.reboot != REBOOT_FAILED && hold_time(&node->hold, round->config) < 0)
            names_add(&relapsing, node->name);
    }
    auto_free char *kept_list = hostlist_fold(&kept), *relapsing_list = hostlist_fold(&relapsing);
    if (kept.count)
        quota_report(round->limit, kept_list, &round->plan->findings);
    if (!relapsing.count)
        return;
    struct finding *finding =
        findings_add(&round->plan->findings, CODE_NODE_RELAPSING, SEVERITY_WARN, BLAME_NODE,
                     "%s relapsed %d times in a week, and will not return without a person",
                     relapsing_list, MAX_RELAPSES);
    finding_advise(finding, "See rollcall history. After the repair, use rollcall resume.");
    finding_set_nodes(finding, relapsing_list);
}

void policy_decide(const struct cluster *cluster, const struct config *config, int64_t now,
                   struct plan *plan)
{
    auto_free bool *flags = xcalloc(3 * cluster->nodes.count, sizeof *flags);
    struct round round = {.cluster = cluster, .config = config, .now = now, .plan = plan};
    blames_assess(&plan->blames, cluster, config, now);
    if (config->drain != DRAIN_OFF) {
        quotas_open(&round.quotas, &plan->blames, config, now);
        round.decided = flags;
        round.waiting = flags + cluster->nodes.count;
        round.unconfirmed = flags + 2 * cluster->nodes.count;
        round.quorum = (struct quorum){.cluster = cluster, .config = config, .now = now};
        array_each (node, &cluster->nodes)
            round.decided[index_of(&round, node)] = node->hold.test;
        array_each (module_fault, &plan->blames.module_faults)
            decide_module(&round, module_fault);
        array_each (node, &cluster->nodes) {
            decide_lost_reason(&round, node);
            decide_script_failure(&round, node);
            if (node->maintenance)
                decide_in_maintenance(&round, node);
            else if (node->hold.provisional)
                decide_after_maintenance(&round, node);
            else
                decide_node(&round, node);
            decide_return(&round, node);
            decide_power_up(&round, node);
        }
        report_waiting(&round);
        repair_decide(cluster, config, now, round.decided, plan);
    }
    plan->confirm_since = round.quorum.confirm_since;
    quorum_free(&round.quorum);
    free(round.quotas.at);
}
