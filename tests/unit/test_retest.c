/* The steps of `rollcall resume --test`, and how the policy treats a node that is being tested. */
#include "hub/policy/retest.h"
#include "simulation.h"

static struct retest test_at(enum retest_step step)
{
    struct retest test = {0};
    while (test.step < step)
        retest_advance(&test, RETEST_PASSED, NULL);
    assert_int_equal(test.step, step);
    return test;
}

TEST(test_a_node_is_released_only_after_every_step_has_passed)
{
    struct retest test = test_at(STEP_RELEASE);
    assert_int_equal(test.result, RETEST_RUNNING);
    retest_advance(&test, RETEST_PASSED, NULL);
    assert_int_equal(test.step, STEP_SETTLE);
    assert_int_equal(test.result, RETEST_PASSED);
}

TEST(test_a_step_that_does_not_pass_keeps_the_node_out_until_slurm_has_agreed)
{
    for (enum retest_step step = STEP_CHECK; step <= STEP_RELEASE; step++) {
        for (enum retest_result result = RETEST_FAILED; result <= RETEST_UNTESTED; result++) {
            struct retest test = test_at(step);
            retest_advance(&test, result, "the cause");
            retest_advance(&test, RETEST_UNTESTED, "slurmctld does not answer");
            assert_false(retest_abort(&test, "interrupted"));
            assert_int_equal(test.step, STEP_KEEP_OUT);
            retest_advance(&test, RETEST_PASSED, NULL);
            retest_advance(&test, RETEST_PASSED, NULL);
            assert_int_equal(test.step, STEP_DONE);
            assert_int_equal(test.result, result);
            assert_string_equal(test.detail, "the cause");
        }
    }
}

TEST(test_a_node_that_cannot_be_tested_is_not_changed)
{
    struct retest test = test_at(STEP_INSPECT);
    retest_advance(&test, RETEST_UNTESTED, "jobs still run there");
    assert_int_equal(test.step, STEP_SETTLE);
}

TEST(test_an_interrupted_test_keeps_the_node_out_unless_it_is_being_released)
{
    for (enum retest_step step = STEP_QUEUED; step <= STEP_RELEASE; step++) {
        struct retest test = test_at(step);
        assert_int_equal(retest_abort(&test, "interrupted"), step < STEP_RELEASE);
        assert_int_equal(test.step, step < STEP_RELEASE ? STEP_KEEP_OUT : STEP_RELEASE);
    }
}

TEST(test_a_dry_run_never_reaches_a_step_that_changes_slurm)
{
    for (enum retest_result result = RETEST_PASSED; result <= RETEST_UNTESTED; result++) {
        struct retest test = {.dry_run = true, .step = STEP_CHECK};
        retest_advance(&test, result, "");
        assert_int_equal(test.step, STEP_SETTLE);
        assert_int_equal(test.result, result == RETEST_FAILED ? RETEST_FAILED : RETEST_UNTESTED);
    }
}

TEST(test_a_fault_fails_the_checks_unless_it_is_muted_and_a_warning_does_not)
{
    struct retest test = {0};
    sim_start(8, 0);
    struct node *node = sim_node("n1");
    sim_report("n1", MEMORY, SEVERITY_WARN, BLAME_NODE, NULL);
    assert_null(retest_failed_check(&test, node, sim.now));
    sim_fail("n1", LINK);
    assert_string_equal(retest_failed_check(&test, node, sim.now)->code, LINK);
    node->hold.muted_until = sim.now + HOUR;
    assert_null(retest_failed_check(&test, node, sim.now));
}

TEST(test_the_check_that_drained_the_node_must_give_an_answer)
{
    struct retest test = {0};
    sim_start(8, 0);
    sim_report("n1", CODE_CHECK_UNKNOWN, SEVERITY_WARN, BLAME_UNKNOWN, "memory");
    assert_null(retest_failed_check(&test, sim_node("n1"), sim.now));
    text_set(sim_node("n1")->hold.code, MEMORY);
    assert_non_null(retest_failed_check(&test, sim_node("n1"), sim.now));
}

TEST(test_only_rollcalls_own_reason_is_replaced)
{
    struct retest failed = {.result = RETEST_FAILED}, untested = {.result = RETEST_UNTESTED};
    struct hold fault = {HOLD_NODE, LINK}, hunt = {HOLD_ADMIN, "node.failing"};
    assert_string_equal(retest_new_code(&failed, &fault), CODE_NODE_TEST_FAILED);
    assert_string_equal(retest_new_code(&untested, &fault), CODE_NODE_UNTESTED);
    assert_string_equal(retest_new_code(&failed, &hunt), CODE_NODE_TEST_FAILED);
    assert_null(retest_new_code(&untested, &hunt));
    assert_null(retest_new_code(&failed, &(struct hold){HOLD_ADMIN, "admin.drain"}));
    assert_null(retest_new_code(&failed, &(struct hold){0}));
}

TEST(test_the_policy_neither_returns_a_node_under_test_nor_takes_its_undrain_for_a_resume)
{
    sim_start(8, 0);
    sim_fail("n1", LINK);
    sim_run(MINUTE);
    sim_node("n1")->hold.test = 1;
    sim_fix("n1", LINK);
    sim_run(HOUR);
    assert_drained("n1");
    sim_scontrol_resume("n1");
    sim_run(MINUTE);
    assert_int_equal(sim_node("n1")->hold.kind, HOLD_NODE);
    assert_int_equal(sim_node("n1")->hold.resumed_at, 0);
}

TEST(test_a_node_that_failed_its_test_waits_for_a_person_even_if_the_hub_forgets_it)
{
    sim_start(8, 0);
    sim_scontrol_drain("n1", "rollcall: node.test-failed: status 1");
    sim_scontrol_drain("n2", "rollcall: node.untested: interrupted");
    sim_run(DAY);
    assert_drained("n[1-2]");
}
