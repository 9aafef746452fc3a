/* Maintenance reservations, power saving, the site's Prolog and Epilog, and polling. */
#include "hub/policy/job_scripts.h"
#include "hub/policy/polling.h"
#include "simulation.h"

static void start(void)
{
    sim_start(10, 0);
    config.drain_rate = WHOLE_SHARE;
}

static void reserve(const char *nodes, bool reserved)
{
    sim_each (node, nodes)
        node->absent = node->maintenance = reserved;
}

static void suspend(const char *nodes, bool suspended)
{
    sim_each (node, nodes) {
        node->absent = node->suspended = node->powered_down = suspended;
        node->current = !suspended;
    }
}

static bool is_at_limit(void)
{
    return findings_find(&sim.plan.findings, "drain.limit");
}

TEST(test_a_fault_within_maintenance_costs_no_message_relapse_or_hold_time)
{
    start();
    reserve("n1", true);
    for (int i = 0; i < 5; i++) {
        sim_fail("n1", BIGPHYS);
        sim_round();
        assert_drained("n1");
        assert_true(sim.plan.actions.at[0].provisional);
        sim_run(MINUTE);
        sim_fix("n1", BIGPHYS);
        sim_round();
        assert_drained("");
        assert_true(sim.plan.actions.at[0].provisional);
    }
    assert_int_equal(sim_node("n1")->hold.drains[0], 0);
}

TEST(test_a_warning_or_a_muted_fault_in_maintenance_drains_nothing)
{
    start();
    reserve("n[1-2]", true);
    sim_report("n1", MEMORY, SEVERITY_WARN, BLAME_NODE, NULL);
    sim_node("n2")->hold.muted_until = sim.now + HOUR;
    sim_fail("n2", MEMORY);
    sim_settle();
    assert_drained("");
}

TEST(test_a_fault_that_outlasts_maintenance_becomes_an_ordinary_drain)
{
    start();
    config.drain_rate = 0; /* one node in ten minutes */
    reserve("n[1-2]", true);
    sim_fail("n[1-2]", MEMORY);
    sim_run(HOUR);
    reserve("n[1-2]", false);
    sim_round();
    assert_int_equal(sim.plan.actions.count, 2);
    assert_false(sim.plan.actions.at[0].provisional);
    assert_int_equal(sim_node("n1")->hold.drains[0], sim.now);
    sim_fix("n[1-2]", MEMORY);
    sim_run(config.hold - SECOND);
    assert_drained("n[1-2]");
    sim_settle();
    assert_drained("");
}

TEST(test_after_maintenance_the_limit_and_the_sites_rule_apply)
{
    start();
    reserve(ALL, true);
    sim_fail("n[1-4]", MEMORY);
    sim_settle();
    assert_drained("n[1-4]");
    assert_false(is_at_limit());
    reserve(ALL, false);
    sim_settle();
    assert_drained("n[1-2]");
    assert_true(is_at_limit());

    start();
    reserve(ALL, true);
    sim_fail(ALL, MEMORY);
    sim_settle();
    reserve(ALL, false);
    sim_settle();
    assert_drained("");
}

TEST(test_a_node_that_was_passing_returns_while_it_is_suspended)
{
    start();
    sim_fail("n1", MEMORY);
    sim_settle();
    sim_fix("n1", MEMORY);
    sim_run(MINUTE);
    suspend("n1", true);
    sim_run(config.hold - MINUTE - SECOND);
    assert_drained("n1");
    sim_settle();
    assert_drained("");
    assert_int_equal(sim.done[VERB_POWER_UP], 0);
}

TEST(test_a_node_suspended_while_failing_is_powered_up_ever_less_often_until_it_passes)
{
    start();
    sim_fail("n1", MEMORY);
    sim_settle();
    suspend("n1", true);
    sim_run(config.hold - MINUTE);
    assert_int_equal(sim.done[VERB_POWER_UP], 0);
    sim_run(2 * MINUTE);
    assert_int_equal(sim.done[VERB_POWER_UP], 1);
    sim_run(DAY);
    assert_in_range(sim.done[VERB_POWER_UP], 7, 8);
    assert_drained("n1");

    suspend("n1", false);
    sim_fix("n1", MEMORY);
    sim_run(MINUTE);
    suspend("n1", true);
    sim_run(config.hold);
    assert_drained("");
}

TEST(test_a_node_that_an_admin_drained_is_never_powered_up)
{
    start();
    sim_command(VERB_DRAIN, "n1");
    sim_scontrol_drain("n2", "new DIMM");
    suspend("n[1-3]", true);
    sim_run(2 * DAY);
    assert_int_equal(sim.done[VERB_POWER_UP], 0);
}

TEST(test_a_drain_that_slurm_lifts_at_power_down_is_no_admins_resume)
{
    start();
    sim_fail("n1", MEMORY);
    sim_settle();
    suspend("n1", true);
    struct node *node = sim_node("n1");
    struct plan noticed = {0};
    node->drained = false;
    node->owner = OWNER_NONE;
    policy_observe(&sim.cluster, &config, sim.now, &noticed);
    assert_int_equal(noticed.actions.at[0].verb, VERB_RETURN);
    plan_free(&noticed);
    sim_scontrol_resume("n1");
    suspend("n1", false);
    sim_settle();
    assert_drained("n1");
}

TEST(test_a_reason_that_slurm_erases_at_power_up_is_restored)
{
    start();
    sim_fail("n1", MEMORY);
    sim_settle();
    suspend("n1", true);
    text_replace(&sim_node("n1")->reason, NULL);
    struct plan plan = {0};
    policy_observe(&sim.cluster, &config, sim.now, &plan);
    policy_decide(&sim.cluster, &config, sim.now, &plan);
    assert_int_equal(plan.actions.count, 1);
    assert_int_equal(plan.actions.at[0].verb, VERB_RELABEL);
    assert_string_equal(plan.actions.at[0].reason, sim_reason("n1"));
    plan_free(&plan);
}

TEST(test_suspended_nodes_that_are_held_count_toward_the_limit)
{
    start();
    sim_fail("n[1-2]", MEMORY);
    sim_settle();
    suspend("n[1-2]", true);
    sim_fail("n3", MEMORY);
    sim_settle();
    assert_drained("n[1-2]");
    assert_true(is_at_limit());
}

/* Drains n1 at a site with an Epilog, and lets it pass for longer than its hold time. */
static struct node *hold_with_scripts(bool busy)
{
    start();
    struct node *node = sim_node("n1");
    node->has_job_scripts = true;
    node->busy = busy;
    sim_fail("n1", MEMORY);
    sim_settle();
    sim_fix("n1", MEMORY);
    sim_run(HOUR);
    assert_drained("n1");
    return node;
}

static void answer(struct node *node, enum script_result result)
{
    struct script_query query;
    assert_true(job_scripts_ask(node, &config, sim.now, &query));
    job_scripts_record(node, &query, result, "Epilog error");
    sim_round();
}

TEST(test_a_node_returns_once_its_log_shows_no_failed_script)
{
    for (int busy = 0; busy <= 1; busy++) {
        struct node *node = hold_with_scripts(true);
        node->busy = busy;
        answer(node, SCRIPTS_PASSED);
        assert_drained("");
    }
}

TEST(test_a_node_whose_epilog_failed_waits_for_an_admin)
{
    struct node *node = hold_with_scripts(true);
    node->busy = false;
    answer(node, SCRIPTS_FAILED);
    sim_run(30 * DAY);
    assert_string_equal(sim_reason("n1"), "rollcall: node.script-failed: Epilog error");
    sim_command(VERB_RESUME, "n1");
    sim_run(HOUR);
    assert_drained("");
}

TEST(test_an_answer_from_before_the_job_ended_returns_nothing)
{
    struct node *node = hold_with_scripts(true);
    struct script_query query;
    assert_true(job_scripts_ask(node, &config, sim.now, &query));
    node->busy = false;
    job_scripts_record(node, &query, SCRIPTS_PASSED, NULL);
    sim_round();
    assert_drained("n1");
}

TEST(test_an_unread_log_keeps_out_only_a_node_that_ran_jobs)
{
    for (enum script_result result = SCRIPTS_UNREADABLE; result <= SCRIPTS_NO_ANSWER; result++) {
        for (int ran_jobs = 0; ran_jobs <= 1; ran_jobs++) {
            struct node *node = hold_with_scripts(ran_jobs);
            node->busy = false;
            answer(node, result);
            assert_drained(ran_jobs ? "n1" : "");
        }
    }
}

TEST(test_polls_back_off_while_slurmctld_fails)
{
    const int64_t seconds[] = {5, 1, 2, 4, 8, 16, 30, 30};
    for (size_t failures = 0; failures < COUNT(seconds); failures++)
        assert_int_equal(polling_delay(5 * SECOND, (int)failures), seconds[failures] * SECOND);
    assert_int_equal(polling_delay(10 * MINUTE, 1000000), 10 * MINUTE);
}

TEST(test_an_idle_hub_mostly_asks_only_whether_the_nodes_changed)
{
    struct polling polling = {0};
    size_t polls[POLL_ALL + 1] = {0};
    for (int64_t now = DAY; now < DAY + HOUR; now += 5 * SECOND)
        polls[polling_begin(&polling, NEED_STATES, now)]++;
    assert_int_equal(polls[POLL_ALL], 6);
    assert_int_equal(polls[POLL_CHANGES], 54);
    assert_int_equal(polling_begin(&polling, NEED_VIEW, DAY + HOUR - SECOND), POLL_CHANGES);
}

TEST(test_a_settled_cluster_is_read_once_a_minute_unless_an_admin_acts)
{
    struct polling polling = {0};
    size_t polls[POLL_ALL + 1] = {0};
    for (int64_t now = DAY; now < DAY + HOUR; now += 5 * SECOND)
        polls[polling_begin(&polling, NEED_COMMANDS, now)]++;
    assert_int_equal(polls[POLL_COMMANDS], 660);
    assert_int_equal(polls[POLL_ALL] + polls[POLL_CHANGES], 60);
}

static enum poll_need need_with(const struct node *node, size_t count)
{
    auto_free struct node *nodes = xcalloc(count, sizeof *nodes);
    *nodes = *node;
    return polling_need(&(struct cluster){.nodes = {nodes, count}}, DAY);
}

TEST(test_every_poll_reads_the_nodes_while_slurm_may_change_one_that_matters)
{
    struct finding fault = {.severity = SEVERITY_FAIL};
    const int64_t lately = DAY - MINUTE, long_ago = DAY - HOUR;
    const struct node *unsettled[] = {
        &(struct node){.has_reported = true, .silent = true, .silent_since = lately},
        &(struct node){.absent = true, .reconnected_at = lately},
        &(struct node){.down = true, .reconnected_at = lately},
        &(struct node){.findings = {&fault, 1}},
        &(struct node){.drained = true, .hold = {HOLD_NODE, .began = lately}},
        &(struct node){.drained = true, .busy = true, .hold = {HOLD_NODE, .began = long_ago}},
        &(struct node){.drained = true, .absent = true, .hold = {HOLD_NODE, .began = long_ago}},
        &(struct node){.drained = true,
                       .hold = {HOLD_NODE, .began = long_ago, .reboot = REBOOT_ASKED}}};
    const struct node *settled[] = {
        &(struct node){.has_reported = true, .reconnected_at = lately},
        &(struct node){.has_reported = true, .silent = true, .silent_since = long_ago},
        &(struct node){.has_reported = true, .silent = true, .silent_since = lately, .down = true},
        &(struct node){.absent = true, .reconnected_at = long_ago},
        &(struct node){.drained = true, .findings = {&fault, 1}},
        &(struct node){
            .drained = true, .findings = {&fault, 1}, .hold = {HOLD_NODE, .began = long_ago}}};
    for (size_t i = 0; i < COUNT(unsettled); i++)
        assert_int_equal(need_with(unsettled[i], 64), NEED_STATES);
    for (size_t i = 0; i < COUNT(settled); i++) {
        assert_int_equal(need_with(settled[i], 64), NEED_COMMANDS);
        assert_int_equal(need_with(settled[i], 63), NEED_STATES);
    }
}
