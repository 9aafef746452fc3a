/* Days of random faults and admins' doings. sim_round checks that no foreign reason is touched. */
#include "simulation.h"

enum { NODES = 40, MODULE_SIZE = 4, MAX_HELD = NODES / 5 };

static int64_t drained_at[NODES];

static size_t held_among(const char *nodes)
{
    size_t count = 0;
    sim_each (node, nodes)
        count += text_after(sim_reason(node->name), REASON_PREFIX) != NULL;
    return count;
}

static void advance(int64_t time)
{
    sim.now += time;
    sim_round();
    array_each (action, &sim.plan.actions) {
        array_each (index, &action->nodes) {
            const struct node *node = &sim.cluster.nodes.at[*index];
            if (action->verb == VERB_DRAIN)
                drained_at[*index] = sim.now;
            if (action->verb == VERB_DRAIN && action->kind == HOLD_NODE)
                assert_non_null(findings_find(&node->findings, action->code));
            if (action->verb == VERB_RETURN) {
                assert_true(node->current);
                assert_null(findings_find(&node->findings, action->code));
            }
        }
    }
    if (!sim.plan.actions.count)
        return;
    size_t lately = 0;
    for (size_t i = 0; i < NODES; i++) /* an admin's resume makes room */
        lately += sim.now - drained_at[i] < 10 * MINUTE &&
                  sim.cluster.nodes.at[i].hold.resumed_at <= drained_at[i];
    assert_in_range(lately, 0, MODULE_SIZE);
    assert_in_range(held_among(ALL), 0, MAX_HELD);
    assert_in_range(held_among("n[1-12]"), 0, MODULE_SIZE);
}

static void something_happens(void)
{
    static const char *const faults[] = {LINK, BIGPHYS, MEMORY};
    const char *code = faults[random_below(COUNT(faults))];
    uint32_t number = 1 + random_below(NODES - 1), dice = random_below(100);
    const char *one = format("n%u", number), *pair = format("n[%u-%u]", number, number + 1);
    if (dice < 20) {
        sim_fail(dice < 10 ? one : pair, code);
    } else if (dice < 21) {
        sim_fail(ALL, code);
    } else if (dice < 60) {
        sim_fix(dice < 45 ? pair : ALL, code);
    } else if (dice < 63) {
        sim_scontrol_drain(one, "new fans");
    } else if (dice < 80) {
        sim_scontrol_resume(pair);
    } else {
        sim_node(one)->silent = dice < 82;
        sim_node(one)->current = dice >= 82;
    }
}

TEST(test_limits_hold_and_all_returns_through_days_of_random_faults)
{
    for (uint64_t seed = 1; seed <= 6; seed++) {
        random_seed(seed);
        sim_start(NODES, MODULE_SIZE);
        sim_partition("small", "n[1-12]");
        memset(drained_at, 0, sizeof drained_at);
        for (int64_t end = sim.now + 4 * DAY; sim.now < end;) {
            something_happens();
            advance(1);
            advance(SECOND);
            advance(1 + random_below(random_below(2) ? MINUTE : HOUR));
        }
        assert_true(sim.done[VERB_DRAIN] > 20 && sim.done[VERB_RETURN] > 20);

        sim_fix(ALL, ALL);
        sim_each (node, ALL) {
            node->silent = false;
            node->current = true;
        }
        sim_run(HOUR);
        const struct finding *relapsing = findings_find(&sim.plan.findings, "node.relapsing");
        if (relapsing)
            sim_scontrol_resume(relapsing->nodes);
        assert_int_equal(held_among(ALL), 0);
    }
}

/* A hash of every action, with its round. */
static uint64_t verdict_state_of(uint64_t seed, bool stepping)
{
    static const int64_t steps[] = {2 * SECOND, 11 * MINUTE, 3 * HOUR, 400 * DAY};
    uint64_t hash = TEXT_HASH_START;
    random_seed(seed);
    sim_start(NODES, MODULE_SIZE);
    for (int round = 0; round < 3000; round++) {
        if (!random_below(3))
            something_happens();
        if (!random_below(50))
            sim.cluster.nodes.at[random_below(NODES)].hold.muted_until = sim.now + HOUR;
        int64_t step = steps[random_below(COUNT(steps))], way = (int64_t)random_below(3) - 1;
        if (stepping)
            sim_step_clock(sim.now < 10000 * DAY ? step : step * way);
        sim.now += 1 + random_below(random_below(2) ? 2 * SECOND : 10 * MINUTE);
        sim_round();
        array_each (action, &sim.plan.actions) {
            int facts[] = {round, (int)action->verb};
            hash = text_hash(text_hash(hash, facts, sizeof facts), action->nodes.at,
                             action->nodes.count * sizeof *action->nodes.at);
        }
    }
    assert_true(sim.done[VERB_DRAIN] > 20 && sim.done[VERB_RETURN] > 20);
    return hash;
}

TEST(test_a_clock_that_steps_back_and_forth_changes_no_decision)
{
    config.reboot = true;
    for (uint64_t seed = 1; seed <= 3; seed++)
        assert_int_equal(verdict_state_of(seed, true), verdict_state_of(seed, false));
}
