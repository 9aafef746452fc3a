/* The policy and the admin: their drains, resumes and mutes, and the drain modes. */
#include "simulation.h"

static void start_with_drained(const char *failing)
{
    sim_start(8, 4);
    sim_fail(failing, LINK);
    sim_run(MINUTE);
    assert_contains(sim_reason("n5"), REASON_PREFIX);
}

static void mute(const char *nodes, const char *code, int64_t duration)
{
    sim_each (node, nodes) {
        node->hold.muted_until = sim.now + duration;
        text_set(node->hold.muted_code, code);
    }
}

TEST(test_an_admins_drain_is_never_overwritten_or_lifted)
{
    sim_start(8, 4);
    sim_scontrol_drain("n[5,8]", "new fans");
    sim_fail("n[5-6]", LINK);
    sim_run(HOUR);
    assert_drained("n[5-8]");
    sim_fix(ALL, LINK);
    sim_run(10 * DAY);
    assert_drained("n[5,8]");
    assert_string_equal(sim_reason("n5"), "new fans");
    assert_string_equal(sim_reason("n8"), "new fans");
}

TEST(test_a_drain_by_the_command_lasts_until_an_admin_resumes)
{
    sim_start(8, 4);
    sim_command(VERB_DRAIN, "n5");
    sim_fail("n[5-6]", LINK);
    sim_run(HOUR);
    sim_fix(ALL, LINK);
    sim_run(10 * DAY);
    assert_drained("n5");
    assert_string_equal(sim_reason("n5"), "rollcall: admin.drain: new fans");
    sim_command(VERB_RESUME, "n5");
    sim_run(HOUR);
    assert_drained("");
}

TEST(test_admins_drains_do_not_use_up_the_limits)
{
    sim_start(10, 0);
    sim_command(VERB_DRAIN, "n[1-3]");
    sim_scontrol_drain("n[4-6]", "new fans");
    sim_fail("n10", MEMORY);
    sim_settle();
    assert_drained("n[1-6,10]");
}

TEST(test_a_resume_by_scontrol_stands_until_the_fault_comes_anew)
{
    start_with_drained("n5");
    sim_scontrol_resume("n5");
    sim_run(DAY);
    sim_fail("n5", LINK); /* the same fault, reported again */
    sim_run(DAY);
    assert_drained("");
    assert_int_equal(sim.done[VERB_RESUME], 1);
    sim_fix("n5", LINK);
    sim_fail("n5", LINK);
    sim_settle();
    assert_drained("n5");
}

TEST(test_a_resume_by_the_command_stands_until_another_fault)
{
    start_with_drained("n5");
    sim_command(VERB_RESUME, "n5");
    sim_run(DAY);
    assert_drained("");
    sim_fail("n5", MEMORY);
    sim_settle();
    assert_contains(sim_reason("n5"), MEMORY);
}

TEST(test_a_resumed_module_stays_in_service_until_another_member_fails)
{
    start_with_drained("n[5-6]");
    sim_scontrol_resume("n8");
    sim_run(DAY);
    assert_drained("n[5-7]");
    sim_scontrol_resume(ALL);
    sim_run(DAY);
    assert_drained("");
    sim_fail("n7", LINK);
    sim_settle();
    assert_drained("n[5-8]");
}

TEST(test_a_drain_that_an_admin_takes_over_is_theirs)
{
    start_with_drained("n5");
    sim_scontrol_drain("n5", "ticket 42");
    sim_run(HOUR);
    sim_fix("n5", LINK);
    sim_run(DAY);
    assert_string_equal(sim_reason("n5"), "ticket 42");
    assert_int_equal(sim.done[VERB_TAKEN_OVER], 1);
}

TEST(test_a_resume_after_a_take_over_stands)
{
    start_with_drained("n5");
    sim_scontrol_drain("n5", "ticket 42");
    sim_run(HOUR);
    sim_scontrol_resume("n5");
    sim_run(DAY);
    assert_drained("");
}

TEST(test_a_hub_without_its_memory_adopts_its_drains_and_returns_them)
{
    sim_start(32, 4);
    config.drain_rate = WHOLE_SHARE;
    sim_fail("n[1,5-6]", LINK);
    sim_settle();
    sim_each (node, ALL)
        node->hold = (struct hold){0};
    sim_run(DAY);
    assert_drained("n[1,5-8]");
    assert_int_equal(sim.done[VERB_ADOPT], 5);
    sim_fix(ALL, LINK);
    sim_run(config.hold);
    assert_drained("");
}

TEST(test_an_adopted_drain_that_no_check_can_see_waits_for_a_person)
{
    sim_start(8, 4);
    sim_scontrol_drain("n1", "rollcall: admin.drain: new fans");
    sim_scontrol_drain("n2", "rollcall: from.a-later-release: who knows");
    sim_scontrol_drain("n3", "rollcall: ");
    sim_run(10 * DAY);
    assert_drained("n[1-3]");
}

TEST(test_a_mute_holds_off_a_drain_until_it_expires)
{
    sim_start(8, 4);
    mute("n[5-6]", "", HOUR);
    sim_fail("n[5-6]", LINK);
    sim_run(HOUR - SECOND);
    assert_drained("");
    sim_settle();
    assert_drained("n[5-8]");
}

TEST(test_a_mute_covers_its_code_or_family_and_no_other)
{
    sim_start(16, 4);
    mute("n1", LINK, DAY);
    mute("n5", "fabric", DAY);
    mute("n9", "fab", DAY);
    mute("n13", "memory", DAY);
    sim_fail("n[1,5,9,13]", LINK);
    sim_run(HOUR);
    assert_drained("n[9,13]");
}

TEST(test_a_mute_does_not_return_a_node_that_still_fails)
{
    start_with_drained("n5");
    mute("n5", "", DAY);
    sim_run(HOUR);
    assert_drained("n5");
}

TEST(test_a_dry_run_shows_each_action_once_and_changes_nothing)
{
    sim_start(8, 4);
    config.drain = DRAIN_DRY_RUN;
    sim_fail("n[5-6]", LINK);
    sim_run(HOUR);
    assert_drained("");
    assert_int_equal(sim.done[VERB_DRAIN], 4);
    sim_fix(ALL, LINK);
    sim_run(HOUR);
    assert_int_equal(sim.done[VERB_RETURN], 4);
    assert_int_equal(sim.done[VERB_RESUME], 0);
}

TEST(test_turning_draining_on_does_what_the_dry_run_showed_without_its_relapses)
{
    sim_start(8, 4);
    config.drain = DRAIN_DRY_RUN;
    for (int i = 0; i < 4; i++) {
        sim_fix("n5", LINK);
        sim_run(HOUR);
        sim_fail("n5", LINK);
        sim_settle();
    }
    config.drain = DRAIN_ON;
    sim_settle();
    assert_drained("n5");
    sim_fix("n5", LINK);
    sim_run(config.hold);
    assert_drained("");
}

TEST(test_real_drains_are_left_as_they_are_until_draining_is_on_again)
{
    for (enum drain_mode mode = DRAIN_DRY_RUN; mode <= DRAIN_OFF; mode += DRAIN_OFF) {
        start_with_drained("n5");
        config.drain = mode;
        sim_fix("n5", LINK);
        sim_fail("n1", MEMORY);
        sim_run(DAY);
        assert_drained("n5");
        assert_int_equal(sim.done[VERB_DRAIN], mode == DRAIN_OFF ? 1 : 2);
        config.drain = DRAIN_ON;
        sim_settle();
        assert_drained("n1");
    }
}
