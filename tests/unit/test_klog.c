#include <fcntl.h>
#include <signal.h>

#include "fake_node.h"
#include "klog/summary.h"
#include "node/steps/oom.h"

#define SUMMARY                                                                                    \
    "oom-kill:constraint=CONSTRAINT_MEMCG,task_memcg=/slurm/job_12/step_0/"                        \
    "task_1,task=a,pid=77,uid=5"
#define KILL                                                                                       \
    "Memory cgroup out of memory: Killed process 77 (a) total-vm:9kB, anon-rss:2048kB, "           \
    "file-rss:0kB, UID:5"
#define FALLEN "NVRM: Xid (PCI:0000:44:00): 79, GPU has fallen off the bus"

/* "SEVERITY CODE", or "". */
static const char *class_of(const char *message)
{
    struct log_class class;
    return log_classify(&config, &(struct log_reader){.root = -1}, message, &class)
               ? format("%s %s", severity_names[class.severity], class.code)
               : "";
}

TEST(test_one_kill_is_counted_once_with_its_job)
{
    struct oom_kills log = {0};
    oom_kills_take(&log, "a invoked oom-killer: gfp_mask=0xcc0", 1);
    oom_kills_take(&log, SUMMARY, 1);
    oom_kills_take(&log, KILL, 1);
    oom_kills_take(&log, "oom_reaper: reaped process 77 (a), now anon-rss:0kB", 1);
    assert_int_equal(log.kill_count, 1);
    assert_int_equal(log.kills[0].owner.job, 12);
    assert_int_equal(log.kills[0].resident, 2 * MB);
    assert_true(log.kills[0].by_limit);
}

TEST(test_what_a_program_logs_or_is_named_proves_nothing)
{
    assert_string_equal(class_of("EDAC MC0: 1 UE [1]: segfault at 0 ip 0 sp 0 error 4"), "");
    assert_string_equal(class_of("EDAC MC0: 1 UE  invoked oom-killer: gfp_mask=0xcc0"), "");
    assert_string_equal(class_of("a[1]: segfault at 0 in " FALLEN), "");
    assert_string_equal(class_of("EXT4-fs (loop3): Remounting filesystem read-only"), "");
    scratch_write("dev/kmsg", "12,1,1,-;" FALLEN "\n");
    assert_verdict(look("kernel-log"), "ok");
    scratch_write("dev/kmsg", "3,1,1,-;" FALLEN "\n SUBSYSTEM=pci\n");
    assert_verdict(look("kernel-log"), "fail hardware.gpu/node");
}

TEST(test_a_gpus_fault_does_not_show_whose_program_ran_on_it)
{
    scratch_write("dev/kmsg",
                  "3,1,1,-;NVRM: Xid (PCI:0000:3b:00): 79, pid=7, name=a, secret, GPU has "
                  "fallen off the bus.\n");
    assert_contains(look("kernel-log")->findings.at[0].summary, "79, pid=7, GPU has fallen");
}

TEST_UNLESS(data_missing, test_real_lines_are_read_as_their_class_says)
{
    /* The codes that a class's lines may get; "-" lets one get none. */
    static const char *const expected[][2] = {
        {"oom-cgroup", "info kernel.job-oom;-"},
        {"oom-system", "warn kernel.oom;-"},
        {"page-alloc-failure", "warn kernel.allocation"},
        {"hung-task", "warn kernel.hung-task"},
        {"soft-lockup", "warn kernel.lockup"},
        {"rcu-stall", "warn kernel.lockup"},
        {"mce-corrected", "warn hardware.corrected"},
        {"mce-fatal", "fail hardware.machine-check"},
        {"edac-ce", "warn hardware.corrected"},
        {"edac-ue", "fail hardware.memory-error"},
        {"aer-corrected", "warn hardware.corrected"},
        {"aer-nonfatal", "warn hardware.pcie"},
        {"aer-fatal", "fail hardware.pcie"},
        {"hca-error", "fail hardware.adapter;warn hardware.adapter"},
        {"link-down", "warn kernel.link-down"},
        {"xid-hardware", "fail hardware.gpu"},
        {"xid-application", "info kernel.gpu-fault"},
        {"lustre-eviction", "warn kernel.lustre"},
        {"lustre-connection", "warn kernel.lustre"},
        {"nfs-not-responding", "warn kernel.nfs"},
        {"disk-io-error", "fail hardware.disk;warn hardware.disk"},
        {"fs-read-only", "fail kernel.read-only"}};
    char *rest = (char *)data_text("kmsg/lines.tsv");
    int seen = 0;
    for (char *line; (line = strsep(&rest, "\n"));) {
        struct oom_kills log = {0};
        const char *class = strsep(&line, "\t"), *text = strsep(&line, "\t"), *allowed = "-";
        if (!text)
            continue;
        for (size_t i = 0; i < COUNT(expected); i++)
            allowed = text_equal(expected[i][0], class) ? expected[i][1] : allowed;
        if (!strstr(format(";%s;", allowed), format(";%s;", text_or(class_of(text), "-"))))
            fail_msg("%s: \"%s\" is \"%s\"", class, text, class_of(text));
        oom_kills_take(&log, text, 1);
        assert_int_equal(log.kill_count,
                         text_after(class, "oom-") && strstr(text, "Killed process"));
        seen++;
    }
    assert_true(seen >= 79);
}

TEST(test_a_fatal_line_lasts_until_cleared_and_a_warning_for_an_hour)
{
    struct klog_summary summary = {0}, restored = {0};
    struct log_class fatal, corrected;
    auto_json json_object *saved = json_object_new_array();
    assert_true(log_classify(&config, &(struct log_reader){.root = -1}, FALLEN, &fatal));
    assert_true(log_classify(&config, &(struct log_reader){.root = -1},
                             "EDAC MC0: 4 CE error on DIMM#0", &corrected));
    assert_non_null(klog_summary_take(&summary, &fatal, FALLEN, 0));
    for (int i = 0; i < 30; i++) /* a few an hour are normal */
        assert_null(klog_summary_take(&summary, &corrected, "", i * 10 * MINUTE));
    for (int i = 1; i <= 10; i++)
        assert_int_equal(klog_summary_take(&summary, &corrected, "", DAY + i) != NULL, i == 10);
    klog_summary_to_json(&summary, saved);
    klog_summary_from_json(&restored, saved);
    for (size_t left = 3; left-- > 0;) {
        auto_findings struct findings found = {0};
        if (!left)
            klog_summary_clear(&restored, "hardware.gpu");
        klog_summary_findings(&restored, INT64_MIN, DAY + (left == 2 ? MINUTE : 2 * HOUR), &found);
        assert_int_equal(found.count, left);
    }
}

TEST(test_a_sites_classes_come_first)
{
    configure("log_class expel { match = \"mmfs: Error=MMFS_PHOENIX*\"\n fatal = on }\n"
              "log_class spare { match = \"NVRM: Xid*: 79,*\"\n ignore = on }\n");
    assert_string_equal(class_of("mmfs: Error=MMFS_PHOENIX, ID=0x1"), "fail kernel.expel");
    assert_string_equal(class_of("mmfs: mounted"), "");
    assert_string_equal(class_of(FALLEN), "");
}

TEST(test_damaged_lines_are_survived)
{
    struct oom_kills log = {0};
    for (int i = 0; i < 5000; i++) {
        const char *line = random_damage(i % 2 ? KILL : i % 4 ? SUMMARY : FALLEN);
        oom_kills_take(&log, line, 1);
        assert_true(i % 4 == 0 || !text_after(class_of(line), "fail"));
    }
    assert_in_range(log.kill_count, 1, 2500);
}

TEST(test_a_version_1_cgroup_gives_the_jobs_limit_and_peak)
{
    struct step_report report = {.step = {.job = 12, .uid = 5}};
    struct cgroup_memory group;
    auto_findings struct findings found = {0};
    scratch_write("sys/fs/cgroup/memory/slurm/uid_5/job_12/step_0/memory.oom_control",
                  "under_oom 0\noom_kill 1\n");
    scratch_write("sys/fs/cgroup/memory/slurm/uid_5/job_12/step_0/memory.limit_in_bytes",
                  "9223372036854771712\n");
    scratch_write("sys/fs/cgroup/memory/slurm/uid_5/job_12/memory.limit_in_bytes", "4194304\n");
    scratch_write("sys/fs/cgroup/memory/slurm/uid_5/job_12/memory.max_usage_in_bytes", "4190208\n");
    scratch_write("sys/fs/cgroup/memory/slurm/uid_5/job_12/memory.failcnt", "31\n");
    auto_close int root = open(scratch(""), O_PATH | O_CLOEXEC);
    group = cgroup_read_memory(root, 1, 5, 12, "0");
    oom_judge(&report, &(struct task){.status = SIGSEGV}, &(struct oom_kills){0}, &group, &found);
    assert_int_equal(found.count, 0);
    oom_judge(&report, &(struct task){.status = SIGKILL}, &(struct oom_kills){0}, &group, &found);
    assert_int_equal(found.count, 1);
    assert_int_equal(found.at[0].blame, BLAME_JOB);
    assert_int_equal(finding_evidence(&found.at[0], "limit_bytes")->number, 4 * MB);
    assert_int_equal(finding_evidence(&found.at[0], "peak_bytes")->number, 4190208);
}

TEST(test_a_kill_that_is_read_as_its_step_opens_is_known_by_its_pid)
{
    struct step_report report = {.step = {.job = 12, .uid = 5, .started = 1000}};
    struct oom_kills log = {.kills = {{.time = 1000, .pid = 77}}, .kill_count = 1};
    struct task task = {.pid = 78, .status = SIGKILL};
    auto_findings struct findings found = {0};
    oom_judge(&report, &task, &log, &(struct cgroup_memory){0}, &found);
    assert_int_equal(found.count, 0);
    task.pid = 77;
    oom_judge(&report, &task, &log, &(struct cgroup_memory){0}, &found);
    assert_int_equal(found.count, 1);
}
