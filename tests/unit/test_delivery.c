/* Each message reaches its user exactly once, whatever is lost, repeated, late or restarted. */
#include <signal.h>

#include "base/alloc.h"
#include "delivery_simulation.h"
#include "support.h"

static void lack_memory(struct node *node)
{
    findings_add(&node->found, CODE_LAUNCH_MEMORY, SEVERITY_WARN, BLAME_NODE, "memory is short");
}

static void crash(struct node *node, int status)
{
    node->status = status;
    node->failed_at = now;
}

static void start_under_open_mpi(void)
{
    for (size_t i = 0; i < STEP_NODES; i++)
        nodes[i].step.unheard = true;
}

TEST(test_a_healthy_step_never_waits_and_gets_no_command)
{
    for (int hub_is_away = 0; hub_is_away < 2; hub_is_away++) {
        begin();
        network.loses_reports = hub_is_away;
        run_for(TICK);
        for (size_t i = 0; i < STEP_NODES; i++)
            assert_true(nodes[i].plugin.released);
        run_for(MINUTE);
        assert_int_equal(commands_sent + (int)output.length, 0);
    }
}

TEST(test_one_message_covers_all_nodes_and_releases_them)
{
    begin();
    lack_memory(&nodes[1]);
    lack_memory(&nodes[2]);
    run_for(10 * TICK);
    assert_true(nodes[1].plugin.released && nodes[2].plugin.released);
    run_for(MINUTE);
    assert_int_equal(times_shown("[launch.memory]"), 1);
    assert_contains(buf_text(&output), "n[2-3]");
    assert_null(sender);
}

TEST(test_a_hang_is_retried_until_it_is_acknowledged)
{
    begin();
    run_for(SECOND);
    network.loses_commands = true;
    find_hang(CODE_HANG_DEADLOCK);
    run_for(25 * SECOND);
    assert_int_equal(output.length, 0);
    network.loses_commands = false;
    run_for(MINUTE);
    assert_int_equal(times_shown("[hang.deadlock]"), 1);
    assert_null(sender);
}

TEST(test_a_step_that_hangs_twice_is_shown_both_even_by_an_older_plugin)
{
    for (int old = 0; old < 2; old++) {
        begin();
        nodes[0].old_plugin = old;
        network.repeated = 100;
        for (int i = 0; i < 2; i++) {
            run_for(SECOND);
            network.loses_reports = true;
            find_hang(CODE_HANG_STOPPED);
            run_for(5 * SECOND);
            network.loses_reports = false;
        }
        run_for(MINUTE);
        assert_int_equal(times_shown("[hang.stopped]"), 2);
    }
}

TEST(test_a_step_that_hangs_again_and_again_keeps_a_bounded_report)
{
    begin();
    lack_memory(&nodes[0]);
    for (int i = 0; i < 150; i++) {
        find_hang(CODE_HANG_STOPPED);
        run_for(10 * TICK);
    }
    assert_int_equal(times_shown("[hang.stopped]"), 150);
    assert_true(nodes[0].report.shown.count < 150);
    assert_true(names_has(&nodes[0].report.shown, CODE_LAUNCH_MEMORY));
}

TEST(test_another_node_takes_over_from_one_that_is_cut_off)
{
    begin();
    run_for(SECOND);
    network.cut_off = 0;
    find_hang(CODE_HANG_STALLED);
    run_for((FAILOVER_TRIES + 1) * RETRY_INTERVAL);
    assert_int_equal(times_shown("[hang.stalled]"), 1);
    find_hang(CODE_HANG_RECOVERED);
    sender_avoid(sender, &(struct names){(char *[]){"n1"}, 1});
    run_for(10 * TICK);
    assert_int_equal(times_shown("[hang.recovered]"), 1);
}

TEST(test_a_delivery_that_nobody_answers_ends)
{
    begin();
    has_script = true;
    run_for(SECOND);
    network.loses_commands = true;
    find_hang(CODE_HANG_STALLED);
    run_for(2 * MINUTE);
    assert_null(sender);
    assert_int_equal(record_of(hangs.at[0].id)->state, MESSAGE_UNSENT);
}

TEST(test_srun_shows_a_hang_that_no_node_could)
{
    begin();
    run_for(SECOND);
    network.loses_commands = true;
    find_hang(CODE_HANG_DEADLOCK);
    run_for(SECOND / 2);
    srun_asks();
    assert_int_equal(output.length, 0); /* n1 may be printing it */
    for (size_t i = 0; i < STEP_NODES; i++)
        nodes[i].ended_at = now;
    run_for(2 * TICK);
    srun_asks();
    srun_asks();
    assert_int_equal(times_shown("[hang.deadlock]"), 1);
}

TEST(test_a_failed_scontrol_notify_does_not_count_as_shown)
{
    for (int failures = 0; failures < 200; failures = 3 * failures + 1) {
        begin();
        start_under_open_mpi();
        lack_memory(&nodes[1]);
        notify_failures = failures;
        run_for(2 * MINUTE);
        assert_int_equal(times_shown("[launch.memory]"), failures < 10);
        assert_int_equal(record_of(CODE_LAUNCH_MEMORY)->state == MESSAGE_SHOWN, failures < 10);
        assert_null(sender);
    }
}

TEST(test_a_message_waits_for_the_array_task_that_is_sending_it)
{
    begin();
    lack_memory(&nodes[0]);
    record_of(CODE_LAUNCH_MEMORY)->state = MESSAGE_SENT_ELSEWHERE;
    run_for(10 * TICK);
    assert_true(nodes[0].plugin.released);
    run_for(5 * SECOND);
    srun_asks();
    assert_int_equal(output.length, 0);
    record_of(CODE_LAUNCH_MEMORY)->state = MESSAGE_UNSENT; /* that task ended without printing */
    run_for(5 * SECOND);
    assert_int_equal(times_shown("[launch.memory]"), 1);
}

TEST(test_without_the_hub_a_node_shows_its_own_findings_and_the_hub_does_not_repeat_them)
{
    for (int frozen = 0; frozen < 2; frozen++) {
        begin();
        network.loses_reports = frozen;
        restart_hub(frozen ? 0 : 5 * SECOND);
        lack_memory(&nodes[1]);
        run_for(DAEMON_DEADLINE - TICK);
        assert_int_equal(times_shown("[launch.memory]"), 1);
        crash(&nodes[2], SIGSEGV);
        nodes[2].ended_at = now;
        run_for(DAEMON_DEADLINE - TICK);
        assert_contains(buf_text(&output), "rank 2 on n3 died of SIGSEGV");
        assert_contains(buf_text(&output), "a rank on another node may have failed earlier");
        assert_int_equal(times_shown(" first") + times_shown("because of it"), 0);
        network.loses_reports = false;
        run_for(MINUTE);
        srun_asks();
        assert_int_equal(times_shown("[launch.memory]"), 1);
        assert_int_equal(times_shown("[crash.signal]"), 1);
    }
}

TEST(test_without_the_hub_a_failed_script_shows_the_crash_of_its_own_mpirun_rank)
{
    begin();
    has_script = true;
    restart_hub(HOUR);
    run_for(SECOND);
    struct task *rank = xalloc(array_push(&nodes[SCRIPT].report.lost));
    *rank = (struct task){.rank = 5, .status = SIGBUS, .ended = now};
    crash(&nodes[SCRIPT], 1 << 8);
    run_for(TICK);
    assert_contains(buf_text(&output), "rank 5 on n1 died of SIGBUS");
}

TEST(test_without_the_hub_an_exit_or_a_cancel_is_no_crash)
{
    begin();
    restart_hub(HOUR);
    run_for(SECOND);
    crash(&nodes[0], 3 << 8);
    crash(&nodes[1], SIGKILL);
    crash(&nodes[2], SIGTERM);
    run_for(TICK);
    assert_false(nodes[0].plugin.deadline || nodes[1].plugin.deadline || nodes[2].plugin.deadline);
    assert_int_equal(output.length, 0);
}

TEST(test_with_the_hub_a_crash_is_judged_for_the_whole_step)
{
    begin();
    run_for(SECOND);
    crash(&nodes[1], SIGSEGV);
    run_for(10 * TICK);
    assert_false(nodes[1].plugin.deadline);
    run_for(SECOND / 2);
    crash(&nodes[2], SIGABRT);
    run_for(MINUTE);
    assert_int_equal(times_shown("[crash.signal]"), 1);
    assert_contains(buf_text(&output), "1 other rank died because of it");
}

/* Outages of up to 2 s, and at most one at a time, which is well short of a failover. */
static void run_with_restarts(int rounds)
{
    while (rounds--) {
        struct node *node = &nodes[random_below(STEP_NODES + has_script)];
        int64_t outage = TICK + random_below(2 * SECOND);
        run_for(random_below(SECOND));
        if (random_below(2) && !notify_done_at)
            restart_hub(outage);
        else if (!node->ended_at && !node->old_plugin)
            stop_daemon(node, outage);
        run_for(outage + random_below(SECOND));
    }
}

static void run_random_schedule(uint64_t seed)
{
    begin();
    random_seed(seed);
    has_script = random_below(2);
    bool under_mpirun = random_below(3) == 0, crashes = !under_mpirun && random_below(2);
    if (under_mpirun)
        start_under_open_mpi();
    notify_failures = (int)random_below(3);
    for (size_t i = 0; i < COUNT(nodes); i++)
        nodes[i].old_plugin = random_below(4) == 0;
    lack_memory(&nodes[random_below(STEP_NODES)]);
    network.lost = random_below(25);
    network.repeated = random_below(50);
    network.delay = random_below(600);
    run_with_restarts(1);
    for (int i = 0; i < 3; i++) {
        find_hang(i % 2 ? CODE_HANG_RECOVERED : CODE_HANG_STALLED);
        if (i == 1 && random_below(2)) {
            run_for(random_below(SECOND));
            nodes[0].ended_at = now + DAEMON_DEADLINE * random_below(2);
        }
        run_with_restarts(1);
        run_for(random_below(6 * SECOND));
    }
    if (crashes)
        crash(&nodes[1], SIGSEGV);
    run_with_restarts(2);
    run_for(40 * SECOND);
    if (times_shown("[launch.memory]") != 1 || times_shown("[crash.signal]") != crashes ||
        times_shown("verdict 0;") != 1 || times_shown("verdict 1;") != 1 ||
        times_shown("verdict 2;") != 1 || sender)
        fail_msg("seed %llu showed:\n%s", (unsigned long long)seed, buf_text(&output));
}

TEST(test_each_verdict_is_shown_exactly_once_through_losses_repeats_delays_and_restarts)
{
    for (uint64_t seed = 1; seed <= 700; seed++)
        run_random_schedule(seed);
}
