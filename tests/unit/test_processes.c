#include "fake_node.h"

#define AT_FAULT "fail process.unkillable/node"
#define WAITING "warn process.unkillable/unknown"
#define STRAY "warn process.stray/job"

/* The verdict of a daemon that has watched the same processes for this long. */
static const struct check_result *after(int64_t time)
{
    CLEANUP(check_state_free) struct check_state history = {0};
    assert_verdict(look_again("processes", &history, DAY), "ok");
    return look_again("processes", &history, DAY + time);
}

static void blocked(const char *wait, bool killed, int switches)
{
    fake_process((struct fake_process){
        .pid = 9, .uid = USER_ID, .wait = wait, .killed = killed, .switches = switches});
}

TEST(test_a_killed_process_stuck_in_a_driver_fails_after_two_minutes)
{
    blocked("mlx5_cmd_exec", true, 1);
    assert_verdict(after(2 * MINUTE - 1), "ok");
    assert_verdict(after(2 * MINUTE), AT_FAULT);
}

TEST(test_a_one_shot_run_never_fails_a_node_for_a_process)
{
    blocked("mlx5_cmd_exec", true, 1);
    assert_verdict(look("processes"), WAITING);
    blocked("mlx5_cmd_exec", false, 1);
    assert_verdict(look("processes"), "ok");
}

TEST(test_a_stuck_process_that_nobody_killed_only_warns)
{
    blocked("mlx5_cmd_exec", false, 1);
    assert_verdict(after(DAY), WAITING);
}

TEST(test_a_wait_that_a_user_or_a_server_holds_up_only_warns)
{
    static const char *const waits[] = {"request_wait_answer", "rpc_wait_bit_killable",
                                        "handle_userfault", "kernel_clone"};
    for (size_t i = 0; i < COUNT(waits); i++) {
        blocked(waits[i], true, 1);
        assert_verdict(after(DAY), WAITING);
    }
}

TEST(test_a_wait_fails_the_node_only_in_a_driver_or_on_a_local_disk)
{
    static const char *const cases[][2] = {{"wb_wait_for_completion", WAITING},
                                           {"__fdget_pos", WAITING},
                                           {"lock_rename", WAITING},
                                           {"osc_extent_wait", WAITING},
                                           {"wait_reply", WAITING},
                                           {"cmd", WAITING},
                                           {"cmd_exec", AT_FAULT},
                                           {"acme_reset", AT_FAULT},
                                           {"blk_mq_get_tag", AT_FAULT},
                                           {"jbd2_log_wait_commit", AT_FAULT},
                                           {"dma_fence_default_wait", AT_FAULT}};
    scratch_write("proc/kallsyms", "ffffffff81000010 T wb_wait_for_completion\n"
                                   "ffffffffc0000010 t cmd_exec\t[mlx5_core]\n"
                                   "ffffffffc0000020 t acme_reset\t[acme]\n"
                                   "ffffffffc0000030 t wait_reply\t[acme]\n"
                                   "ffffffffc0000040 t wait_reply\t[osc]\n"
                                   "ffffffffc0000050 t osc_extent_wait\t[osc]\n");
    scratch_mkdir("sys/module/mlx5_core/drivers");
    scratch_mkdir("sys/module/acme/drivers");
    scratch_mkdir("sys/module/osc");
    for (size_t i = 0; i < COUNT(cases); i++) {
        blocked(cases[i][0], true, 1);
        assert_verdict(after(DAY), cases[i][1]);
    }
}

TEST(test_a_killed_process_whose_wait_is_hidden_only_warns)
{
    blocked("0", true, 1); /* it may as well be a user's FUSE mount */
    assert_verdict(after(DAY), WAITING);
}

TEST(test_a_thread_that_waits_for_a_long_core_dump_only_warns)
{
    static const char status[] = "Name:\tsolver\nState:\tD (disk sleep)\nUid:\t1000\n"
                                 "VmRSS:\t9 kB\nCoreDumping:\t%d\nThreads:\t8\n";
    blocked("do_exit", false, 1);
    scratch_write("proc/9/stat", "9 (solver) D 1 1 1 0 -1 4194308 0 0\n"); /* PF_EXITING */
    scratch_write("proc/9/status", format(status, 1));
    assert_verdict(after(DAY), WAITING);
    scratch_write("proc/9/status", format(status, 0));
    assert_verdict(after(DAY), AT_FAULT);
}

TEST(test_a_vfork_wait_is_quiet)
{
    blocked("wait_for_vfork_done", false, 1);
    assert_verdict(after(DAY), "ok");
}

TEST(test_a_process_that_wakes_between_looks_is_not_stuck)
{
    CLEANUP(check_state_free) struct check_state history = {0};
    for (int i = 1; i < 5; i++) {
        blocked("io_schedule", true, i);
        assert_verdict(look_again("processes", &history, i * HOUR), "ok");
    }
}

TEST(test_a_kernel_thread_in_state_d_is_quiet)
{
    fake_process((struct fake_process){.pid = 1});
    scratch_write("proc/9/status", "Name:\tkworker\nState:\tD (disk sleep)\nUid:\t0\n");
    scratch_write("proc/9/stat", "9 (kworker) D 2 0 0 0 -1 2129984 0\n");
    assert_verdict(after(DAY), "ok");
}

TEST(test_a_zombie_with_a_stuck_thread_fails)
{
    scratch_write("proc/9/status", "Name:\tsolver\nState:\tZ (zombie)\nUid:\t5\nThreads:\t2\n");
    scratch_write("proc/9/task/10/status", "Name:\tsolver\nState:\tD (disk sleep)\n");
    scratch_write("proc/9/task/10/stat", "10 (a) b) c) D 1 1 1 0 -1 4194372 0\n");
    scratch_write("proc/9/task/10/wchan", "mlx5_cmd_exec");
    assert_verdict(after(HOUR), AT_FAULT);
}

TEST(test_a_finished_jobs_processes_are_one_warning_that_names_the_owner)
{
    fake_step(8);
    fake_task(100, 7);
    fake_task(101, 7);
    fake_task(102, 8);
    assert_verdict(after(9 * SECOND), "ok");
    const struct check_result *result = after(10 * SECOND);
    assert_verdict(result, STRAY);
    assert_contains(result->findings.at[0].summary, "job 7 of uid 54321 left 2 processes");
}

TEST(test_an_salloc_shell_a_login_and_roots_service_are_no_strays)
{
    fake_process((struct fake_process){.pid = 1, .uid = USER_ID, .environment = "SLURM_JOB_ID=7"});
    fake_process((struct fake_process){.pid = 2, .uid = USER_ID});
    fake_process(
        (struct fake_process){.pid = 3, .environment = "SLURM_JOB_ID=7 SLURMD_NODENAME=n1"});
    assert_verdict(after(DAY), "ok");
}

TEST(test_a_later_part_of_a_heterogeneous_job_is_no_stray)
{
    fake_step(8);
    fake_process(
        (struct fake_process){.pid = 1,
                              .uid = USER_ID,
                              .environment = "SLURM_JOB_ID=7 SLURM_HET_SIZE=2 SLURMD_NODENAME=n1"});
    assert_verdict(after(DAY), "ok");
}

TEST(test_a_users_fake_slurmstepd_hides_no_stray)
{
    fake_task(100, 7);
    fake_process((struct fake_process){
        .pid = 9, .uid = USER_ID, .name = "slurmstepd", .title = "slurmstepd: [7.0]"});
    assert_verdict(after(DAY), STRAY);
}

TEST(test_an_impossible_job_id_in_a_users_environment_is_no_stray)
{
    fake_process((struct fake_process){
        .pid = 1,
        .uid = USER_ID,
        .environment = "SLURM_JOB_ID=9223372036854775807 SLURM_HET_SIZE=9 SLURMD_NODENAME=n1"});
    assert_verdict(after(DAY), "ok");
}

TEST(test_no_processes_skip_the_check_and_an_unreadable_proc_is_unknown)
{
    assert_verdict(look("processes"), "skipped");
    scratch_write("proc", "");
    assert_verdict(look("processes"), UNKNOWN);
}
