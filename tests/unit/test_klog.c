#include <fcntl.h>
#include <signal.h>

#include "crash/oom.h"
#include "support.h"

#define SUMMARY                                                                                    \
    "oom-kill:constraint=CONSTRAINT_MEMCG,task_memcg=/slurm/job_12/step_0/"                        \
    "task_1,task=a,pid=77,uid=5"
#define KILL                                                                                       \
    "Memory cgroup out of memory: Killed process 77 (a) total-vm:9kB, anon-rss:2048kB, "           \
    "file-rss:0kB, UID:5"

TEST(test_one_kill_is_counted_once_with_its_job)
{
    struct klog log = {.fd = -1};
    klog_take(&log, "4,1,1,-;a invoked oom-killer: gfp_mask=0xcc0", 1);
    klog_take(&log, "6,2,1,-;" SUMMARY, 1);
    klog_take(&log, "3,3,1,-;" KILL, 1);
    klog_take(&log, "6,4,1,-;oom_reaper: reaped process 77 (a), now anon-rss:0kB", 1);
    assert_int_equal(log.kill_count, 1);
    assert_int_equal(log.kills[0].job, 12);
    assert_int_equal(log.kills[0].resident, 2 * MB);
    assert_true(log.kills[0].by_limit);
}

TEST(test_what_a_program_logs_or_is_named_proves_nothing)
{
    struct klog log = {.fd = -1};
    klog_take(&log, "12,1,1,-;" KILL, 1);
    klog_take(&log, "6,2,1,-;EDAC MC0: 1 UE [1]: segfault at 0 ip 0 sp 0 error 4", 1);
    klog_take(&log, "4,3,1,-;EDAC MC0: 1 CE memory read error on DIMM#0", 1);
    assert_int_equal(log.kill_count, 0);
    assert_int_equal(log.uncorrected_at, 0);
}

TEST_UNLESS(data_missing, test_real_lines_are_read_as_their_class_says)
{
    char *rest = (char *)data_text("kmsg/lines.tsv");
    int seen = 0;
    for (char *line; (line = strsep(&rest, "\n"));) {
        struct klog log = {.fd = -1};
        const char *class = strsep(&line, "\t"), *text = strsep(&line, "\t");
        if (!text)
            continue;
        klog_take(&log, text, 1);
        assert_int_equal(log.kill_count,
                         text_after(class, "oom-") && strstr(text, "Killed process"));
        assert_int_equal(log.kills[0].by_limit, log.kill_count && text_equal(class, "oom-cgroup"));
        assert_int_equal(log.uncorrected_at, text_equal(class, "edac-ue"));
        seen += log.kill_count || log.uncorrected_at;
    }
    assert_true(seen >= 5);
}

TEST(test_damaged_lines_are_survived)
{
    struct klog log = {.fd = -1};
    for (int i = 0; i < 5000; i++)
        klog_take(&log, random_damage(i % 2 ? "3,3,1,-;" KILL : SUMMARY), 1);
    assert_in_range(log.kill_count, 1, 2500);
}

TEST(test_a_version_1_cgroup_gives_the_jobs_limit_and_peak)
{
    struct part part = {.step = {.job = 12, .uid = 5}};
    struct memory_group group;
    auto_findings struct findings found = {0};
    scratch_write("sys/fs/cgroup/memory/slurm/uid_5/job_12/step_0/memory.oom_control",
                  "under_oom 0\noom_kill 1\n");
    scratch_write("sys/fs/cgroup/memory/slurm/uid_5/job_12/step_0/memory.limit_in_bytes",
                  "9223372036854771712\n");
    scratch_write("sys/fs/cgroup/memory/slurm/uid_5/job_12/memory.limit_in_bytes", "4194304\n");
    scratch_write("sys/fs/cgroup/memory/slurm/uid_5/job_12/memory.max_usage_in_bytes", "4190208\n");
    scratch_write("sys/fs/cgroup/memory/slurm/uid_5/job_12/memory.failcnt", "31\n");
    auto_close int root = open(scratch(""), O_PATH | O_CLOEXEC);
    memory_group_read(&group, root, &part.step, 1);
    oom_judge(&part, &(struct task){.status = SIGSEGV}, &(struct klog){0}, &group, &found);
    assert_int_equal(found.count, 0);
    oom_judge(&part, &(struct task){.status = SIGKILL}, &(struct klog){0}, &group, &found);
    assert_int_equal(found.count, 1);
    assert_int_equal(found.at[0].blame, BLAME_JOB);
    assert_int_equal(finding_evidence(&found.at[0], "limit_bytes")->number, 4 * MB);
    assert_int_equal(finding_evidence(&found.at[0], "peak_bytes")->number, 4190208);
}

TEST(test_a_kill_that_is_read_as_its_step_opens_is_known_by_its_pid)
{
    struct part part = {.step = {.job = 12, .uid = 5, .started = 1000}};
    struct klog log = {.kills = {{.time = 1000, .pid = 77}}, .kill_count = 1};
    struct task task = {.pid = 78, .status = SIGKILL};
    auto_findings struct findings found = {0};
    oom_judge(&part, &task, &log, &(struct memory_group){0}, &found);
    assert_int_equal(found.count, 0);
    task.pid = 77;
    oom_judge(&part, &task, &log, &(struct memory_group){0}, &found);
    assert_int_equal(found.count, 1);
}
