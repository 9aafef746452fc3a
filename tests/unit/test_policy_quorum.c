/* A hub that has been away hears from the cluster before it drains. */
#include "hub/policy/quorum.h"
#include "simulation.h"

#define NODES 16

enum absence { RESTART, EMPTY_DATABASE, SHORT_PARTITION, LONG_PARTITION, BACKLOG, ABSENCES };

static void lose_contact(const char *nodes, enum absence absence)
{
    sim_each (node, nodes) {
        sim.unreachable[node - sim.cluster.nodes.at] = true;
        node->current = absence == SHORT_PARTITION; /* which the hub does not notice */
        node->silent = absence == LONG_PARTITION;
        node->has_reported = absence != EMPTY_DATABASE;
        node->confirmed_at = absence <= EMPTY_DATABASE ? 0 : node->confirmed_at;
    }
    sim.now += 15 * SECOND;
}

static void reconnect(const char *nodes, const char *fault)
{
    sim_each (node, nodes) {
        sim.unreachable[node - sim.cluster.nodes.at] = false;
        if (!node->confirmed_at || node->silent)
            node->reconnected_at = sim.now;
        node->current = node->has_reported = true;
        node->silent = false;
    }
    if (fault)
        sim_fail(nodes, fault);
}

static void start_away(enum absence absence)
{
    sim_start(NODES, 4);
    sim_round();
    lose_contact(ALL, absence);
}

/* The nodes come back one by one in a random order. The first `failing` by name have the fault. */
static void come_back(unsigned seed, size_t failing, const char *fault, int longest_gap)
{
    size_t order[NODES] = {0};
    for (size_t i = 0; i < NODES; i++) {
        size_t other = (size_t)rand_r(&seed) % (i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    for (size_t i = 0; i < NODES; i++) {
        reconnect(sim.cluster.nodes.at[order[i]].name, order[i] < failing ? fault : NULL);
        sim_run(rand_r(&seed) % longest_gap);
    }
    sim_settle();
}

TEST(test_a_site_fault_that_began_while_the_hub_was_away_drains_none_in_any_order)
{
    for (enum absence absence = 0; absence < ABSENCES; absence++)
        for (unsigned seed = 0; seed < 80; seed++) {
            start_away(absence);
            come_back(seed, NODES - seed % 8, seed / 8 % 2 ? BIGPHYS : MEMORY,
                      absence == BACKLOG ? 15 * SECOND : 2 * SECOND);
            sim_run(HOUR);
            assert_int_equal(sim.done[VERB_DRAIN], 0);
            assert_int_equal(sim.plan.blames.findings.count, 1);
            assert_int_equal(sim.plan.blames.findings.at[0].blame, BLAME_SITE);
        }
}

TEST(test_bad_nodes_and_a_bad_module_drain_once_the_cluster_is_heard_in_any_order)
{
    for (enum absence absence = 0; absence < ABSENCES; absence++)
        for (unsigned seed = 0; seed < 60; seed++) {
            start_away(absence);
            come_back(seed, 1 + seed % 2, seed % 4 == 3 ? LINK : MEMORY, 2 * SECOND);
            assert_drained(seed % 4 == 3 ? "n[1-4]" : seed % 2 ? "n[1-2]" : "n1");
        }
}

TEST(test_two_bad_nodes_that_come_back_first_are_not_taken_for_the_site)
{
    start_away(LONG_PARTITION);
    reconnect("n[1,5]", MEMORY);
    sim_run(5 * SECOND);
    assert_int_equal(sim.plan.blames.findings.count, 0);
    reconnect("n[9-16]", NULL);
    sim_round();
    assert_drained("n[1,5]");
}

TEST(test_the_hub_asks_for_confirmation_only_while_a_drain_waits)
{
    start_away(SHORT_PARTITION);
    sim_round();
    assert_int_equal(sim.plan.confirm_since, 0);
    reconnect("n1", MEMORY);
    sim_round();
    assert_int_equal(sim.plan.confirm_since, sim.now);
    reconnect("n[2-9]", NULL);
    sim_settle();
    assert_drained("n1");
    assert_int_equal(sim.plan.confirm_since, 0);
}

TEST(test_nodes_that_have_long_been_silent_delay_no_drain)
{
    sim_start(NODES, 4);
    lose_contact("n[4-16]", LONG_PARTITION);
    sim_fail("n1", MEMORY);
    sim_settle();
    assert_drained("n1");
}

TEST(test_nodes_that_never_come_back_delay_a_drain_only_until_the_timeout)
{
    static const enum absence absences[] = {LONG_PARTITION, EMPTY_DATABASE, BACKLOG};
    for (size_t i = 0; i < COUNT(absences); i++) {
        start_away(absences[i]);
        reconnect("n1", MEMORY);
        int64_t factor = absences[i] == BACKLOG ? QUORUM_BACKLOG_FACTOR : 1;
        sim_run(factor * config_silent_after(&config) - SECOND);
        assert_drained("");
        sim_settle();
        assert_drained("n1");
    }
}
