/* What to drain and what to return. The rules are in docs/draining.md. */
#include "finding/codes.h"
#include "policy/policy.h"
#include "policy/quorum.h"
#include "policy/quota.h"
#include "policy/repair.h"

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

static bool may_touch(const struct round *round, const struct node *node)
{
    bool real_hold = node->hold.kind != HOLD_NONE && !node->hold.pretend;
    return !node->absent && node->owner != OWNER_OTHER && node->hold.kind != HOLD_ADMIN &&
           round->now >= node->retry_at && !round->decided[index_of(round, node)] &&
           !(real_hold && round->config->drain == DRAIN_DRY_RUN);
}

/* A time ahead of the clock means that the clock was set back: do not wait for it. */
static bool has_gathered(const struct round *round, int64_t since, int64_t time)
{
    return round->now - since >= time || since > round->now;
}

static void give_evidence(struct action *action, const struct node *node)
{
    array_each (finding, &node->findings)
        if (finding_is_fault(finding))
            finding_set_nodes(findings_copy(&action->evidence, finding), node->name);
}

static struct action *act(struct round *round, enum verb verb, enum hold_kind kind,
                          const struct finding *why, const struct indexes *nodes)
{
    struct action *action =
        nodes->count ? plan_add(round->plan, verb, kind, why->code, why->summary) : NULL;
    if (!action)
        return NULL;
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

static void decide_module(struct round *round, const struct conviction *conviction)
{
    const struct indexes *members = &round->cluster->modules.at[conviction->module].members;
    const struct finding *why = &round->plan->blames.findings.at[conviction->finding];
    struct indexes fresh = {0}, held = {0};
    array_each (index, members) {
        const struct node *node = &round->cluster->nodes.at[*index];
        if (!may_touch(round, node) || !node->in_scope || node_mutes(node, why->code, round->now) ||
            conviction->since <= node->hold.resumed_at || node->hold.kind == HOLD_MODULE)
            continue;
        indexes_add(node->hold.kind == HOLD_NONE ? &fresh : &held, *index);
    }
    bool confirmed = (fresh.count || held.count) && quorum_for_module(&round->quorum, conviction);
    array_each (index, &fresh)
        round->unconfirmed[*index] = !confirmed;
    if (confirmed && has_gathered(round, conviction->formed, GATHER_TIME) &&
        make_room(round, &fresh)) {
        for (enum verb verb = VERB_DRAIN; verb <= VERB_RELABEL; verb++) {
            struct action *action =
                act(round, verb, HOLD_MODULE, why, verb == VERB_DRAIN ? &fresh : &held);
            if (!action)
                continue;
            findings_copy(&action->evidence, why);
            array_each (index, members)
                give_evidence(action, &round->cluster->nodes.at[*index]);
        }
    }
    free(fresh.at);
    free(held.at);
}

/* Whether enough is known of the other nodes to blame this one. The quorum comes first, so that the
 * hub asks them during the gathering time. */
static bool is_ready(struct round *round, const struct node *node, const struct finding *fault)
{
    return (node->hold.kind != HOLD_NONE || quorum_for_node(&round->quorum, node, fault)) &&
           !(round->unconfirmed[index_of(round, node)] && code_find(fault->code)->shared) &&
           has_gathered(round, finding_since(fault),
                        finding_is_logged_fault(fault) ? GATHER_FATAL : GATHER_TIME);
}

/* The fault that the node should be held for: the one that it is held for, if that still stands. */
static const struct finding *cause(struct round *round, const struct node *node)
{
    const struct finding *found = NULL;
    array_each (finding, &node->findings) {
        if (finding_is_fault(finding) && text_equal(finding->code, node->hold.code))
            return finding;
        if (!found && node_suffers(node, finding, round->now) &&
            finding_since(finding) > node->hold.resumed_at &&
            !blames_excuse(&round->plan->blames, round->config, node, finding, round->now) &&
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
                   : !blames_conviction(&round->plan->blames, node->module) &&
                         !module_due(round, node->module)) {
        action = act(round, VERB_RELABEL, HOLD_NODE, fault, &alone);
    }
    if (action)
        give_evidence(action, node);
}

static void decide_return(struct round *round, const struct node *node)
{
    int64_t wait = hold_time(&node->hold, round->config);
    if (node->hold.kind == HOLD_NONE || !node->passing_since || wait < 0 ||
        !may_touch(round, node) || round->now - node->passing_since < wait ||
        (node->hold.kind == HOLD_MODULE && round->now < module_due(round, node->module)))
        return;

    auto_free char *summary = text_format("passed its checks for %s", text_duration(wait).text);
    struct action *action = NULL;
    array_each (known, &round->plan->actions)
        if (known->verb == VERB_RETURN && text_equal(known->code, node->hold.code) &&
            text_equal(known->reason, summary))
            action = known;
    if (!action && summary)
        action = plan_add(round->plan, VERB_RETURN, HOLD_NONE, node->hold.code, summary);
    if (action)
        indexes_add(&action->nodes, index_of(round, node));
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
    if (kept.count && kept_list)
        quota_report(round->limit, kept_list, &round->plan->findings);
    if (!relapsing.count)
        return;
    struct finding *finding =
        findings_add(&round->plan->findings, "node.relapsing", SEVERITY_WARN, BLAME_NODE,
                     "%s relapsed %d times in a week, and will not return without a person",
                     relapsing_list, MAX_RELAPSES);
    finding_advise(finding, "See rollcall history. After the repair, use rollcall resume.");
    finding_set_nodes(finding, relapsing_list);
}

void policy_decide(const struct cluster *cluster, const struct config *config, int64_t now,
                   struct plan *plan)
{
    auto_free bool *flags = calloc(3 * cluster->nodes.count + 1, sizeof *flags);
    struct round round = {.cluster = cluster, .config = config, .now = now, .plan = plan};
    blames_assess(&plan->blames, cluster, config, now);
    if (flags && config->drain != DRAIN_OFF &&
        quotas_open(&round.quotas, &plan->blames, config, now) == 0) {
        round.decided = flags;
        round.waiting = flags + cluster->nodes.count;
        round.unconfirmed = flags + 2 * cluster->nodes.count;
        round.quorum = (struct quorum){.cluster = cluster, .config = config, .now = now};
        array_each (conviction, &plan->blames.convictions)
            decide_module(&round, conviction);
        array_each (node, &cluster->nodes) {
            decide_node(&round, node);
            decide_return(&round, node);
        }
        report_waiting(&round);
        repair_decide(cluster, config, now, round.decided, plan);
    }
    plan->confirm_since = round.quorum.confirm_since;
    quorum_free(&round.quorum);
    free(round.quotas.at);
}
