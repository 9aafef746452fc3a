/* When a drained node is rebooted, and what becomes of it. */
#include "hub/policy/repair.h"
#include "simulation.h"

#define assert_reboots(count) assert_int_equal(sim.done[VERB_REBOOT], count)

static void start(const char *failing)
{
    sim_start(16, 4);
    config.reboot = true;
    config.drain_limit = config.drain_rate = WHOLE_SHARE;
    sim_fail(failing, BIGPHYS);
}

static void boot(const char *name, bool fixed)
{
    sim_node(name)->absent = true;
    sim_run(3 * MINUTE);
    sim_node(name)->absent = false;
    sim_fix(name, BIGPHYS);
    if (!fixed)
        sim_fail(name, BIGPHYS);
    sim_settle();
}

static bool waits_for_a_person(void)
{
    return findings_find(&sim.plan.findings, "node.unmended");
}

TEST(test_a_rebooted_node_stays_drained_until_it_has_passed_its_checks)
{
    start("n1");
    sim_run(4 * MINUTE);
    assert_reboots(0);
    sim_run(2 * MINUTE);
    assert_reboots(1);
    boot("n1", true);
    assert_drained("n1");
    sim_run(DAY);
    assert_drained("");
    assert_false(waits_for_a_person());
    assert_reboots(1);
}

TEST(test_nothing_is_rebooted_unless_the_site_asks)
{
    sim_start(16, 4);
    sim_fail("n1", BIGPHYS);
    sim_run(DAY);
    assert_reboots(0);
}

TEST(test_a_node_with_jobs_another_fault_a_mute_or_an_admins_drain_is_not_rebooted)
{
    start("n[1,5,9,13]");
    sim_settle();
    sim_node("n1")->busy = true;
    sim_fail("n5", MEMORY);
    sim_command(VERB_DRAIN, "n9");
    sim_node("n13")->hold.muted_until = sim.now + 2 * DAY;
    sim_run(DAY);
    assert_reboots(0);
    sim_node("n1")->busy = false;
    sim_settle();
    assert_reboots(1);
}

TEST(test_a_fault_of_the_sites_reboots_nothing)
{
    start("n1");
    sim_settle();
    sim_fail(ALL, BIGPHYS);
    sim_run(DAY);
    assert_reboots(0);
}

TEST(test_a_fault_that_outlives_the_reboot_is_left_to_a_person)
{
    start("n1");
    sim_run(6 * MINUTE);
    boot("n1", false);
    assert_true(waits_for_a_person());
    sim_run(3 * DAY);
    sim_fix("n1", BIGPHYS);
    sim_run(DAY);
    assert_drained("n1");
    assert_reboots(1);
    assert_int_equal(sim.done[VERB_GIVE_UP], 1);
    assert_null(findings_find(&sim.plan.findings, "node.relapsing"));
    sim_command(VERB_RESUME, "n1");
    sim_settle();
    assert_false(waits_for_a_person());
}

TEST(test_a_node_that_is_not_rebooted_or_never_comes_back_is_left_to_a_person)
{
    for (int absent = 0; absent <= 1; absent++) {
        start("n1");
        sim_run(6 * MINUTE);
        sim_node("n1")->absent = absent;
        sim_run(REBOOT_TIMEOUT / 2);
        assert_false(waits_for_a_person());
        sim_run(REBOOT_TIMEOUT);
        assert_true(waits_for_a_person());
    }
}

TEST(test_reboots_keep_to_their_rate_and_to_one_a_day_for_a_node)
{
    start("n[1,5]");
    sim_run(10 * MINUTE);
    boot("n1", true);
    sim_run(30 * MINUTE);
    assert_reboots(1);
    sim_fail("n1", BIGPHYS);
    sim_run(12 * HOUR);
    assert_reboots(2);
    sim_run(13 * HOUR);
    assert_reboots(3);
}

TEST(test_a_dry_run_records_one_reboot_and_blames_no_node_for_its_failure)
{
    start("n1");
    config.drain = DRAIN_DRY_RUN;
    sim_run(3 * DAY);
    assert_reboots(1);
    assert_false(waits_for_a_person());
}
