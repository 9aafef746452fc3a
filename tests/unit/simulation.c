#include "simulation.h"

#include "hub/policy/times.h"

struct simulation sim;

static char *reason_of(const struct node *node)
{
    return sim.reasons[node - sim.cluster.nodes.at];
}

void sim_start(size_t nodes, size_t module_size)
{
    cluster_free(&sim.cluster);
    plan_free(&sim.plan);
    sim = (struct simulation){.now = 20000 * DAY};
    config.drain = DRAIN_ON;
    assert_in_range(nodes, 1, SIM_MAX_NODES);
    for (size_t i = 0; i < nodes; i++) {
        struct node *node = array_push(&sim.cluster.nodes);
        text_set(node->name, format("n%zu", i + 1));
        node->in_scope = node->has_reported = node->current = true;
        node->module = module_size ? i / module_size : NO_MODULE;
        if (!module_size)
            continue;
        if (i % module_size == 0)
            text_set(array_push(&sim.cluster.modules)->name.text, format("m%zu", node->module + 1));
        indexes_add(&sim.cluster.modules.at[node->module].members, i);
    }
}

struct node *sim_node(const char *name)
{
    struct node *node = cluster_find(&sim.cluster, name);
    assert_non_null(node);
    return node;
}

const struct indexes *sim_select(const char *nodes)
{
    static size_t room[SIM_MAX_NODES];
    static struct indexes chosen = {room, 0};
    auto_names struct names names = {0};
    assert_int_equal(hostlist_expand(&names, nodes), 0);
    chosen.count = nodes ? names.count : sim.cluster.nodes.count;
    for (size_t i = 0; i < chosen.count; i++)
        room[i] = nodes ? (size_t)(sim_node(names.at[i]) - sim.cluster.nodes.at) : i;
    return &chosen;
}

void sim_partition(const char *name, const char *nodes)
{
    struct group *partition = array_push(&sim.cluster.partitions);
    text_set(partition->name.text, name);
    sim_each (node, nodes)
        indexes_add(&partition->members, (size_t)(node - sim.cluster.nodes.at));
}

static struct findings findings_without(const struct node *node, const char *code)
{
    struct findings rest = {0};
    array_each (finding, &node->findings)
        if (code && !text_equal(finding->code, code))
            findings_copy(&rest, finding);
    return rest;
}

void sim_report(const char *nodes, const char *code, enum severity severity, enum blame blame,
                const char *subject)
{
    sim_each (node, nodes) {
        struct findings findings = findings_without(node, code);
        finding_set_subject(findings_add(&findings, code, severity, blame, "it is broken"),
                            subject);
        node_set_findings(node, &findings, sim.now);
    }
}

void sim_fail(const char *nodes, const char *code)
{
    sim_report(nodes, code, SEVERITY_FAIL, BLAME_NODE, NULL);
}

void sim_fix(const char *nodes, const char *code)
{
    sim_each (node, nodes) {
        struct findings findings = findings_without(node, code);
        node_set_findings(node, &findings, sim.now);
    }
}

void sim_scontrol_drain(const char *nodes, const char *reason)
{
    sim_each (node, nodes)
        text_clean(reason_of(node), sizeof sim.reasons[0], reason);
}

void sim_scontrol_resume(const char *nodes)
{
    sim_scontrol_drain(nodes, "");
}

static void apply(struct node *node, const struct action *action, bool dry_run)
{
    if (!dry_run && action->verb < VERB_REBOOT)
        text_clean(reason_of(node), sizeof sim.reasons[0],
                   action->verb <= VERB_RELABEL ? action->reason : "");
    policy_record(node, action, dry_run, sim.now);
    sim.done[action->verb]++;
}

void sim_command(enum verb verb, const char *nodes)
{
    struct plan plan = {0};
    struct action *action = plan_add(&plan, verb, verb == VERB_DRAIN ? HOLD_ADMIN : HOLD_NONE,
                                     "admin.drain", "new fans");
    sim_each (node, nodes)
        apply(node, action, false);
    plan_free(&plan);
}

void sim_step_clock(int64_t step)
{
    sim.now += step;
    array_each (node, &sim.cluster.nodes)
        times_follow(node, step);
}

void sim_restart(int64_t step)
{
    sim.now += step;
    array_each (node, &sim.cluster.nodes) {
        node->passing_since = node->retry_at = node->mount_unblamed_at = 0;
        memset(node->grace_entries, 0, sizeof node->grace_entries);
        times_catch_up(node, sim.now);
    }
}

static void poll_slurm(void)
{
    array_each (node, &sim.cluster.nodes) {
        const char *reason = text_or(reason_of(node), NULL);
        if (!text_equal(node->reason, reason))
            text_replace(&node->reason, reason);
        node->drained = reason != NULL;
        node->owner = !reason                             ? OWNER_NONE
                      : text_after(reason, REASON_PREFIX) ? OWNER_US
                                                          : OWNER_OTHER;
    }
}

void sim_round(void)
{
    struct plan noticed = {0};
    poll_slurm();
    array_each (node, &sim.cluster.nodes)
        if (node->current && !sim.unreachable[node - sim.cluster.nodes.at])
            node->confirmed_at = sim.now;
    policy_observe(&sim.cluster, &config, sim.now, &noticed);
    array_each (action, &noticed.actions)
        sim.done[action->verb] += action->nodes.count;
    plan_free(&noticed);

    bool touched[SIM_MAX_NODES] = {0};
    plan_free(&sim.plan);
    policy_decide(&sim.cluster, &config, sim.now, &sim.plan);
    array_each (action, &sim.plan.actions) {
        if (action->verb <= VERB_RELABEL) {
            assert_non_null(text_after(action->reason, REASON_PREFIX));
            assert_true(findings_reach(&action->evidence, SEVERITY_FAIL));
        }
        array_each (index, &action->nodes) {
            struct node *node = &sim.cluster.nodes.at[*index];
            assert_int_not_equal(node->owner, OWNER_OTHER);
            assert_true(!node->absent || node->maintenance || node->powered_down);
            assert_false(touched[*index]);
            touched[*index] = true;
            apply(node, action, config.drain == DRAIN_DRY_RUN);
        }
    }
}

void sim_run(int64_t duration)
{
    int64_t start = sim.now, end = start + duration;
    sim_round();
    while (sim.now < end) {
        sim.now = min64(end, sim.now + max64(SECOND, (sim.now - start) / 20));
        sim_round();
    }
}

void sim_settle(void)
{
    sim_run(2 * SECOND);
}

const char *sim_drained(void)
{
    auto_names struct names names = {0};
    array_each (node, &sim.cluster.nodes)
        if (*reason_of(node))
            names_add(&names, node->name);
    return kept(hostlist_fold(&names));
}

const char *sim_reason(const char *node)
{
    return reason_of(sim_node(node));
}
