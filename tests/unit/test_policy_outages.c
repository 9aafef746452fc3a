/* A clock that steps, and a hub whose memory is behind Slurm's. */
#include "simulation.h"

static void start_with_drained(const char *nodes, const char *code)
{
    sim_start(16, 4);
    sim_fail(nodes, code);
    sim_settle();
}

TEST(test_a_clock_set_forward_ends_no_hold_and_makes_no_room)
{
    start_with_drained("n[1,5,9,13]", MEMORY);
    sim_fix("n1", MEMORY);
    sim_fail("n2", MEMORY);
    sim_settle();
    sim_step_clock(DAY);
    sim_run(4 * MINUTE);
    assert_drained("n[1,5,9,13]");
    sim_run(4 * MINUTE);
    assert_drained("n[5,9,13]");
    sim_run(3 * MINUTE);
    assert_drained("n[2,5,9,13]");
}

static void (*const ways_to_step[])(int64_t step) = {sim_step_clock, sim_restart};

TEST(test_an_admins_resume_stands_after_the_clock_was_set_back)
{
    for (size_t way = 0; way < COUNT(ways_to_step); way++) {
        start_with_drained("n1", MEMORY);
        ways_to_step[way](-DAY);
        sim_scontrol_resume("n1");
        sim_run(2 * DAY);
        assert_drained("");
    }
}

TEST(test_a_new_fault_drains_a_resumed_node_after_the_clock_was_set_back)
{
    for (size_t way = 0; way < COUNT(ways_to_step); way++) {
        start_with_drained("n1", MEMORY);
        sim_scontrol_resume("n1");
        sim_settle();
        ways_to_step[way](-DAY);
        sim_settle();
        assert_drained("");
        sim_fail("n1", LINK);
        sim_settle();
        assert_drained("n1");
    }
}

TEST(test_a_clock_set_back_keeps_the_rate_limit_no_longer)
{
    for (size_t way = 0; way < COUNT(ways_to_step); way++) {
        start_with_drained("n[1,5,9,13]", MEMORY);
        ways_to_step[way](-DAY);
        sim_fix(ALL, MEMORY);
        sim_fail("n2", MEMORY);
        sim_run(11 * MINUTE);
        assert_drained("n2");
    }
}

TEST(test_a_drain_that_ended_in_an_outage_is_not_taken_for_an_admins_resume)
{
    start_with_drained("n1", MEMORY);
    policy_mark_unconfirmed(sim_node("n1"));
    sim_scontrol_resume("n1");
    sim_settle();
    assert_drained("n1");
    assert_int_equal(sim.done[VERB_RESUME], 0);
}

TEST(test_one_view_of_slurm_confirms_the_hold)
{
    start_with_drained("n1", MEMORY);
    policy_mark_unconfirmed(sim_node("n1"));
    sim_round();
    sim_scontrol_resume("n1");
    sim_run(DAY);
    assert_drained("");
}

TEST(test_an_admins_drain_that_the_hub_missed_is_not_lifted_with_the_fault_before_it)
{
    start_with_drained("n1", MEMORY);
    sim_scontrol_drain("n1", "rollcall: admin.drain: new fans");
    sim_fix("n1", MEMORY);
    sim_run(DAY);
    assert_string_equal(sim_reason("n1"), "rollcall: admin.drain: new fans");
    assert_int_equal(sim.done[VERB_ADOPT], 1);
}

TEST(test_no_module_is_drained_on_findings_that_its_nodes_have_yet_to_confirm)
{
    sim_start(16, 4);
    sim_fail("n[1-2]", LINK);
    sim_each (node, "n[1-2]")
        node->current = false;
    sim_run(MINUTE);
    assert_drained("");
    sim_node("n1")->current = true;
    sim_settle();
    assert_drained("n[1-4]");
}

TEST(test_an_empty_hub_returns_no_module_before_it_has_heard_from_there)
{
    sim_start(16, 4);
    sim_scontrol_drain("n[1-4]", "rollcall: module.failing: from before");
    sim_each (node, ALL)
        node->has_reported = node->current = false;
    sim_run(DAY);
    assert_drained("n[1-4]");
    sim_each (node, "n[1-3]")
        node->has_reported = node->current = true;
    sim_run(config.hold);
    assert_drained("");
}
