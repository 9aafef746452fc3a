/* What is drained: nodes, modules, nothing for the site's faults, and never past the limits. */
#include "simulation.h"

static const struct finding *limit_finding(void)
{
    return findings_find(&sim.plan.findings, "drain.limit");
}

TEST(test_a_failing_node_is_drained_once_within_seconds_with_its_reason)
{
    sim_start(8, 4);
    sim_run(DAY);
    assert_drained("");
    sim_fail("n5", BIGPHYS);
    sim_settle();
    assert_drained("n5");
    assert_string_equal(sim_reason("n5"), "rollcall: bigphys.fragmented: it is broken");
    sim_run(3 * DAY);
    assert_drained("n5");
    assert_int_equal(sim.done[VERB_DRAIN] + sim.done[VERB_RELABEL], 1);
}

TEST(test_only_a_fail_blamed_on_a_node_or_module_drains)
{
    for (enum severity severity = SEVERITY_INFO; severity <= SEVERITY_FAIL; severity++) {
        for (enum blame blame = BLAME_UNKNOWN; blame <= BLAME_SITE; blame++) {
            sim_start(8, 4);
            sim_report("n2", LINK, severity, blame, NULL);
            sim_run(HOUR);
            bool drains =
                severity == SEVERITY_FAIL && (blame == BLAME_NODE || blame == BLAME_MODULE);
            assert_drained(drains ? "n2" : "");
        }
    }
}

TEST(test_what_a_user_leaves_on_a_whole_module_drains_nothing)
{
    sim_start(8, 4);
    sim_report("n[5-8]", BIGPHYS, SEVERITY_WARN, BLAME_JOB, NULL);
    sim_report(ALL, "fabric.shm-full", SEVERITY_WARN, BLAME_JOB, NULL);
    sim_run(2 * DAY);
    assert_drained("");
    assert_int_equal(sim.plan.blames.findings.count, 0);
}

TEST(test_a_node_outside_the_chosen_partitions_is_left_alone)
{
    sim_start(8, 4);
    sim_node("n6")->in_scope = false;
    sim_fail("n[5-6]", LINK);
    sim_run(HOUR);
    assert_drained("n[5,7-8]");
}

TEST(test_a_held_node_shows_its_present_fault)
{
    sim_start(8, 4);
    sim_fail("n1", LINK);
    sim_settle();
    sim_fail("n1", MEMORY);
    sim_run(HOUR);
    assert_contains(sim_reason("n1"), LINK);
    sim_fix("n1", LINK);
    sim_run(HOUR);
    assert_contains(sim_reason("n1"), MEMORY);
    assert_int_equal(sim.done[VERB_DRAIN], 1);
}

TEST(test_a_second_failing_node_drains_the_whole_module)
{
    sim_start(8, 4);
    sim_fail("n5", BIGPHYS);
    sim_run(MINUTE);
    sim_fail("n6", "bigphys.low");
    sim_settle();
    assert_drained("n[5-8]");
    sim_each (node, "n[5-8]")
        assert_contains(sim_reason(node->name), "rollcall: module.failing: module m2 ");
    const struct finding *finding = findings_find(&sim.plan.blames.findings, "module.failing");
    assert_non_null(finding);
    assert_string_equal(finding->nodes, "n[5-8]");
    assert_string_equal(finding_evidence(finding, "failing")->text, "n[5-6]");
}

TEST(test_faults_a_moment_apart_drain_the_module_in_one_action)
{
    for (int64_t gap = 0; gap < GATHER_TIME; gap += GATHER_TIME / 5) {
        sim_start(8, 4);
        sim_fail("n6", BIGPHYS);
        sim_round();
        sim.now += gap;
        sim_fail("n5", BIGPHYS);
        for (int64_t due = sim.now + GATHER_TIME; sim.now < due; sim.now += GATHER_TIME / 10) {
            sim_round();
            assert_drained("");
        }
        sim_round();
        assert_drained("n[5-8]");
        assert_int_equal(sim.done[VERB_RELABEL], 0);
    }
}

TEST(test_a_module_needs_a_quarter_of_its_nodes_to_fail)
{
    sim_start(108, 27);
    sim_fail("n[1-6]", LINK);
    sim_run(MINUTE);
    assert_drained("n[1-6]");
    sim_fail("n7", LINK);
    sim_settle();
    assert_drained("n[1-27]");
}

TEST(test_faults_far_apart_in_time_do_not_drain_the_module)
{
    sim_start(8, 4);
    sim_fail("n5", LINK);
    sim_run(config.module_window + SECOND);
    sim_fail("n6", LINK);
    sim_run(HOUR);
    assert_drained("n[5-6]");
    sim_fail("n7", LINK);
    sim_run(HOUR);
    assert_drained("n[5-7]");
}

TEST(test_faults_in_nothing_shared_do_not_drain_the_module)
{
    sim_start(16, 4);
    sim_fail("n[1-2]", MEMORY);
    sim_fail("n5", LINK);
    sim_fail("n6", BIGPHYS);
    sim_run(HOUR);
    assert_drained("n[1-2,5-6]");
}

TEST(test_a_module_is_not_blamed_while_the_rest_fails_too)
{
    sim_start(16, 4);
    config.drain_limit = config.drain_rate = WHOLE_SHARE;
    sim_fail("n[1-2,5,9,13]", LINK);
    sim_run(HOUR);
    assert_drained("n[1-2,5,9,13]");
}

TEST(test_a_module_that_is_most_of_the_cluster_is_still_a_module)
{
    sim_start(6, 4);
    sim_fail("n[1-4]", LINK);
    sim_settle();
    assert_drained("n[1-4]");
    assert_contains(sim_reason("n1"), "module.failing");
}

TEST(test_a_fault_everywhere_is_one_site_finding_and_no_drain)
{
    sim_start(64, 4);
    sim_fail(ALL, BIGPHYS);
    sim_run(2 * DAY);
    assert_drained("");
    assert_int_equal(sim.plan.blames.findings.count, 1);
    assert_int_equal(sim.plan.blames.findings.at[0].blame, BLAME_SITE);
    assert_string_equal(sim.plan.blames.findings.at[0].nodes, "n[1-64]");
    assert_null(limit_finding());
}

TEST(test_a_spreading_fault_leaves_half_serving_and_earlier_drains_stay)
{
    sim_start(8, 4);
    for (int i = 1; i <= 8; i++) {
        sim_fail(format("n%d", i), BIGPHYS);
        sim_settle();
    }
    sim_run(DAY);
    assert_drained("n[1-4]");
    sim_fix(ALL, BIGPHYS);
    sim_run(config.hold);
    assert_drained("");
}

TEST(test_a_module_drained_for_what_became_a_site_fault_stays_after_a_restart)
{
    sim_start(8, 4);
    sim_fail("n[1-4]", LINK);
    sim_settle();
    sim_fail(ALL, LINK);
    sim_each (node, ALL)
        node->module_failed_in = NULL;
    sim_run(DAY);
    assert_drained("n[1-4]");
}

TEST(test_the_last_to_recover_from_a_site_fault_are_not_drained)
{
    sim_start(8, 4);
    sim_fail(ALL, LINK);
    sim_run(HOUR);
    for (int i = 1; i <= 8; i++) {
        sim_fix(format("n%d", i), LINK);
        sim_run(20 * SECOND);
    }
    assert_int_equal(sim.done[VERB_DRAIN], 0);
}

TEST(test_a_node_that_never_recovers_from_a_site_fault_is_drained_in_the_end)
{
    sim_start(8, 4);
    sim_fail(ALL, LINK);
    sim_run(HOUR);
    sim_fix("n[1-7]", LINK);
    sim_run(config.hold);
    assert_drained("n8");
}

TEST(test_a_site_fault_does_not_cover_other_faults)
{
    sim_start(32, 4);
    config.drain_rate = WHOLE_SHARE;
    sim_fail(ALL, "bigphys.low");
    sim_run(DAY);
    sim_fail("n1", MEMORY);
    sim_fail("n[5-6]", LINK);
    sim_settle();
    assert_drained("n[1,5-8]");
}

TEST(test_a_site_fault_does_not_keep_out_what_was_drained_for_another)
{
    sim_start(32, 4);
    config.drain_rate = WHOLE_SHARE;
    sim_fail("n1", MEMORY);
    sim_fail("n[5-6]", LINK);
    sim_settle();
    sim_fail(ALL, "bigphys.low");
    sim_run(DAY);
    assert_drained("n[1,5-8]");
    sim_fix(ALL, MEMORY);
    sim_fix(ALL, LINK);
    sim_run(config.hold);
    assert_drained("");
}

TEST(test_at_most_a_fifth_of_the_cluster_is_held_and_the_limit_is_reported)
{
    sim_start(100, 0);
    sim_fail("n[1-30]", MEMORY);
    sim_run(DAY);
    assert_drained("n[1-20]");
    assert_non_null(limit_finding());
    assert_int_equal(limit_finding()->severity, SEVERITY_FAIL);
    assert_string_equal(limit_finding()->nodes, "n[21-30]");
    assert_contains(limit_finding()->advice, "drain_limit");

    sim_fix("n[1-10]", MEMORY);
    sim_run(DAY);
    assert_drained("n[11-30]");
    assert_null(limit_finding());
}

TEST(test_at_most_a_fifth_of_any_partition_is_held)
{
    sim_start(100, 0);
    sim_partition("all", ALL);
    sim_partition("gpu", "n[1-10]");
    sim_fail("n[1-4,50]", MEMORY);
    sim_run(DAY);
    assert_drained("n[1-2,50]");
    assert_non_null(limit_finding());
    assert_contains(limit_finding()->summary, "2 nodes of partition gpu");
}

TEST(test_at_most_two_percent_are_drained_in_ten_minutes)
{
    sim_start(200, 0);
    sim_fail("n[1-10]", MEMORY);
    sim_run(10 * MINUTE);
    assert_drained("n[1-4]");
    assert_non_null(limit_finding());
    assert_contains(limit_finding()->advice, "drain_rate");
    sim_settle();
    assert_drained("n[1-8]");
}

TEST(test_no_limit_is_less_than_one_node)
{
    sim_start(4, 0);
    sim_partition("small", "n[1-2]");
    sim_fail("n[1-2]", MEMORY);
    sim_run(DAY);
    assert_drained("n1");
}

TEST(test_no_limit_is_less_than_one_module_and_a_second_one_waits_whole)
{
    sim_start(24, 4);
    sim_partition("small", "n[1-8]");
    sim_fail("n[1-2]", LINK);
    sim_settle();
    assert_drained("n[1-4]");
    sim_fail("n[9-10]", LINK);
    sim_run(DAY);
    assert_drained("n[1-4]");
    assert_non_null(limit_finding());
    assert_string_equal(limit_finding()->nodes, "n[9-12]");
}

TEST(test_an_absent_node_is_neither_drained_nor_counted)
{
    sim_start(8, 4);
    sim_each (node, "n[3-8]")
        node->absent = true;
    sim_fail("n[2-8]", LINK);
    sim_run(DAY);
    assert_drained("n2");
    assert_int_equal(sim.plan.blames.findings.count, 0);
}

TEST(test_silence_never_drains_even_with_old_findings)
{
    sim_start(8, 4);
    sim_fail("n[5-6]", LINK);
    sim_each (node, "n[1,5-6]") {
        node->silent = true;
        node->current = false;
    }
    sim_run(DAY);
    assert_drained("");
}

TEST(test_a_clock_set_back_does_not_delay_a_drain)
{
    sim_start(8, 4);
    sim_fail("n1", LINK);
    sim.now -= HOUR;
    sim_settle();
    assert_drained("n1");
}
