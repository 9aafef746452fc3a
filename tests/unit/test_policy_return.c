/* When drained nodes come back. */
#include "simulation.h"

static void fail_and_mend(const char *nodes)
{
    sim_fail(nodes, LINK);
    sim_run(MINUTE);
    sim_fix(nodes, LINK);
}

static void assert_held_for(const char *nodes, int64_t time)
{
    sim_run(time - SECOND);
    assert_drained(nodes);
    sim_run(SECOND);
    assert_drained("");
}

TEST(test_the_hold_time_doubles_and_three_relapses_in_a_week_wait_for_a_person)
{
    sim_start(8, 4);
    for (int relapses = 0; relapses < 3; relapses++) {
        fail_and_mend("n1");
        assert_held_for("n1", 5 * MINUTE << relapses);
        sim_run(DAY);
    }
    assert_null(findings_find(&sim.plan.findings, "node.relapsing"));
    fail_and_mend("n1");
    sim_run(30 * DAY);
    assert_drained("n1");
    const struct finding *finding = findings_find(&sim.plan.findings, "node.relapsing");
    assert_non_null(finding);
    assert_string_equal(finding->nodes, "n1");

    sim_scontrol_resume("n1");
    sim_settle();
    fail_and_mend("n1");
    assert_held_for("n1", 5 * MINUTE);
}

TEST(test_faults_more_than_a_week_apart_are_no_relapses)
{
    sim_start(8, 4);
    for (int i = 0; i < 6; i++) {
        fail_and_mend("n1");
        assert_held_for("n1", 5 * MINUTE);
        sim_run(7 * DAY);
    }
}

TEST(test_a_fault_during_the_hold_starts_it_again)
{
    sim_start(8, 4);
    for (int i = 0; i < 10; i++) {
        fail_and_mend("n1");
        sim_run(4 * MINUTE);
    }
    assert_held_for("n1", MINUTE);
    assert_int_equal(sim.done[VERB_DRAIN], 1);
}

TEST(test_a_modules_members_return_together)
{
    sim_start(8, 4);
    sim_fail("n[5-6]", LINK);
    sim_run(HOUR);
    sim_fix("n5", LINK);
    sim_run(MINUTE);
    sim_fix("n6", LINK);
    assert_held_for("n[5-8]", 5 * MINUTE);
}

TEST(test_a_module_waits_for_its_member_with_the_longest_hold)
{
    sim_start(8, 4);
    fail_and_mend("n5");
    sim_run(HOUR);
    fail_and_mend("n[5-6]");
    assert_held_for("n[5-8]", 10 * MINUTE);
}

TEST(test_one_member_that_still_fails_stays_behind_under_its_own_reason)
{
    sim_start(8, 4);
    sim_fail("n[5-6]", LINK);
    sim_run(HOUR);
    sim_fix("n5", LINK);
    sim_run(HOUR);
    assert_drained("n6");
    assert_contains(sim_reason("n6"), "rollcall: fabric.link: ");
}

TEST(test_a_member_without_a_daemon_leaves_and_returns_with_its_module)
{
    sim_start(8, 4);
    sim_node("n8")->has_reported = sim_node("n8")->current = false;
    fail_and_mend("n[5-6]");
    assert_held_for("n[5-8]", 5 * MINUTE);
}

TEST(test_an_unknown_check_never_returns_a_node)
{
    sim_start(8, 4);
    fail_and_mend("n1");
    sim_report("n1", "check.unknown", SEVERITY_WARN, BLAME_UNKNOWN, "fabric");
    sim_run(10 * DAY);
    assert_drained("n1");
    sim_report("n1", "check.unknown", SEVERITY_WARN, BLAME_UNKNOWN, "shm");
    assert_held_for("n1", 5 * MINUTE);
}

TEST(test_an_unknown_check_never_returns_a_modules_member)
{
    sim_start(8, 4);
    fail_and_mend("n[5-6]");
    sim_report("n[5-6]", "check.unknown", SEVERITY_WARN, BLAME_UNKNOWN, "fabric");
    sim_run(10 * DAY);
    assert_drained("n[5-6]");
}

TEST(test_time_spent_silent_or_absent_is_not_time_spent_passing)
{
    for (int absent = 0; absent <= 1; absent++) {
        sim_start(8, 4);
        fail_and_mend("n1");
        struct node *node = sim_node("n1");
        node->absent = absent;
        node->silent = !absent;
        node->current = absent;
        sim_run(DAY);
        node->absent = node->silent = false;
        node->current = true;
        assert_held_for("n1", 5 * MINUTE);
    }
}

TEST(test_a_clock_set_back_does_not_lengthen_a_hold_by_the_step)
{
    sim_start(8, 4);
    fail_and_mend("n1");
    sim_run(MINUTE);
    sim.now -= DAY;
    assert_held_for("n1", 5 * MINUTE);
}
