/* Each outage is recorded once when it begins and once when it ends. */
#include "hub/policy/outage.h"
#include "hub/policy/silence.h"
#include "simulation.h"

static struct outages outages;
static struct findings history; /* the evidence of each entry */
static const char *verbs[16];

static void start(void)
{
    sim_start(16, 4);
    outages_free(&outages);
    findings_free(&history);
}

static void run(int64_t duration)
{
    for (int64_t end = sim.now + duration; sim.now < end; sim.now += SECOND) {
        auto_findings struct findings findings = {0};
        sim_round();
        findings_append(&findings, &sim.plan.blames.findings);
        silence_assess(&sim.cluster, &config, &findings);
        outages_update(&outages, &sim.cluster, &findings, SECOND);
        for (size_t i = outages.count; i-- > 0;) {
            const char *verb = outage_due(&outages.at[i], &config);
            if (!verb)
                continue;
            assert_true(history.count < COUNT(verbs));
            verbs[history.count] = verb;
            findings_copy(&history, outages.at[i].evidence.at);
            outages_record(&outages, verb, outages.at[i].evidence.at);
        }
    }
}

static void restart(void)
{
    outages_free(&outages);
    for (size_t i = 0; i < history.count; i++)
        outages_record(&outages, verbs[i], &history.at[i]);
}

static void set_silent(const char *nodes, bool silent)
{
    sim_each (node, nodes) {
        node->silent = silent;
        node->current = !silent;
        node->silent_since = silent ? sim.now : 0;
    }
}

static const char *entries(void)
{
    const char *text = "";
    for (size_t i = 0; i < history.count; i++)
        text = format("%s%s%s %s", text, i ? ", " : "", verbs[i], history.at[i].code);
    return text;
}

TEST(test_a_site_fault_that_flaps_across_restarts_is_one_outage_in_every_mode)
{
    const int modes[] = {DRAIN_ON, DRAIN_DRY_RUN, DRAIN_OFF};
    for (size_t mode = 0; mode < COUNT(modes); mode++) {
        start();
        config.drain = modes[mode];
        for (int i = 0; i < 5; i++) {
            sim_fail(ALL, MEMORY);
            run(10 * SECOND);
            restart();
            run(10 * SECOND);
            sim_fix(ALL, MEMORY);
            run(2 * MINUTE);
        }
        assert_string_equal(entries(), "outage memory.low");
        restart();
        run(6 * MINUTE);
        restart();
        run(6 * MINUTE);
        sim_fail(ALL, MEMORY);
        run(10 * SECOND);
        assert_string_equal(entries(), "outage memory.low, recovery memory.low, outage memory.low");
    }
}

TEST(test_losing_the_nodes_does_not_end_a_site_fault)
{
    start();
    sim_fail(ALL, MEMORY);
    run(MINUTE);
    set_silent(ALL, true);
    run(20 * MINUTE);
    set_silent(ALL, false);
    run(6 * MINUTE);
    assert_string_equal(entries(), "outage memory.low, outage hub.cut-off, recovery hub.cut-off");
}

TEST(test_the_first_and_last_module_of_a_partition_are_no_outages_of_their_own)
{
    start();
    set_silent("n[1-4]", true);
    run(10 * SECOND);
    set_silent(ALL, true);
    run(MINUTE);
    set_silent("n[1-12]", false);
    run(15 * SECOND);
    set_silent(ALL, false);
    run(6 * MINUTE);
    assert_string_equal(entries(), "outage hub.cut-off, recovery hub.cut-off");
}

TEST(test_a_silent_module_is_an_outage_and_a_silent_node_or_drained_module_is_not)
{
    start();
    set_silent("n16", true);
    sim_fail("n[5-6]", LINK);
    run(MINUTE);
    assert_string_equal(entries(), "");
    set_silent("n[1-4]", true);
    run(10 * MINUTE);
    assert_string_equal(history.at[0].subject, "m1");
    set_silent("n[1-4]", false);
    run(6 * MINUTE);
    assert_string_equal(entries(), "outage node.silent, recovery node.silent");
}
