/* Slurm's cgroups and PID namespaces, on trees written from Slurm's and the kernel's source. */
#include <fcntl.h>
#include <signal.h>

#include "base/hostlist.h"
#include "node/steps/oom.h"
#include "procfs/cgroup.h"
#include "procfs/pidns.h"
#include "support.h"

#define SCOPE "/system.slice/slurmstepd.scope"
#define SLUID "sFNDM35NQ39R00"
#define STEPD 40

/* Job 12 of user 5, step 3. In `list`, slurmstepd's /proc/PID/cgroup. */
static const struct layout {
    int version;
    const char *job, *list;
} layouts[] = {
    {1, "/slurm/uid_5/job_12",
     "9:freezer:/slurm/uid_5/job_12\n4:memory:/slurm/uid_5/job_12/step_3\n"
     "1:name=systemd:/system.slice/slurmd.service\n"},
    /* Several slurmds on one host, which is also hybrid. */
    {1, "/slurm_n1/uid_5/job_12",
     "7:cpuset:/slurm_n1/uid_5/job_12/step_3\n4:hugetlb,memory:/slurm_n1/uid_5/job_12/step_3\n"
     "0::/system.slice/slurmd.service\n"},
    {2, SCOPE "/job_12", "0::" SCOPE "/job_12/step_3/slurm\n"},
    {2, "/system.slice/n1_slurmstepd.scope/job_12",
     "0::/system.slice/n1_slurmstepd.scope/job_12/step_3/slurm\n"},
    {2, SCOPE "/" SLUID, "0::" SCOPE "/" SLUID "/step_3/slurm\n"},
    /* slurmd in a container, with CgroupSlice. */
    {2, "/docker-1.scope/hpc.slice/slurmstepd.scope/" SLUID,
     "0::/docker-1.scope/hpc.slice/slurmstepd.scope/" SLUID "/step_3/slurm\n"},
};

static void write_cgroup(const struct layout *layout, const char *below, const char *file,
                         const char *text)
{
    scratch_write(format("sys/fs/cgroup%s%s%s/memory.%s", layout->version == 1 ? "/memory" : "",
                         layout->job, below, file),
                  text);
}

/* The step may use 2 MB, and the job 8 MB. One task was killed, at one limit or the other. */
static struct cgroup_memory read_layout(const struct layout *layout, bool step_met)
{
    const char *by_step = step_met ? "1\n" : "0\n", *by_job = step_met ? "0\n" : "1\n";
    scratch_write("proc/40/cgroup", layout->list);
    if (layout->version == 1) {
        write_cgroup(layout, "", "limit_in_bytes", "8388608\n");
        write_cgroup(layout, "", "failcnt", by_job);
        write_cgroup(layout, "/step_3", "limit_in_bytes", "2097152\n");
        write_cgroup(layout, "/step_3", "failcnt", by_step);
        write_cgroup(layout, "/step_3", "oom_control", "oom_kill_disable 0\noom_kill 0\n");
        write_cgroup(layout, "/step_3/task_1", "oom_control", "oom_kill_disable 0\noom_kill 1\n");
    } else {
        write_cgroup(layout, "", "max", "8388608\n");
        write_cgroup(layout, "", "events", "oom 1\noom_kill 1\n");
        write_cgroup(layout, "", "events.local", format("oom %s", by_job));
        write_cgroup(layout, "/step_3", "max", "max\n");
        write_cgroup(layout, "/step_3/user", "max", "2097152\n");
        write_cgroup(layout, "/step_3/user", "events", format("oom %soom_kill 1\n", by_step));
        write_cgroup(layout, "/step_3/user/task_1", "events", "oom 0\noom_kill 1\n");
    }
    auto_close int root = open(scratch(""), O_PATH | O_CLOEXEC);
    return cgroup_read_memory(root, STEPD, 99, 99, "3");
}

TEST(test_each_layout_gives_the_limit_that_was_met)
{
    for (size_t i = 0; i < 2 * COUNT(layouts); i++) {
        struct cgroup_memory memory = read_layout(&layouts[i / 2], i % 2);
        assert_int_equal(memory.kills, 1);
        assert_true(memory.met_limit);
        assert_int_equal(memory.limit, i % 2 ? 2 * MB : 8 * MB);
    }
}

TEST(test_another_steps_limit_is_not_the_jobs)
{
    read_layout(&layouts[2], false);
    write_cgroup(&layouts[2], "", "events.local", "oom 0\n");
    auto_close int root = open(scratch(""), O_PATH | O_CLOEXEC);
    assert_false(cgroup_read_memory(root, STEPD, 5, 12, "3").met_limit);
}

TEST(test_each_layout_ties_a_task_to_its_slurmstepd)
{
    for (size_t i = 0; i < COUNT(layouts); i++) {
        const char *task = layouts[i].version == 1 ? "task_0" : "user/task_special";
        struct cgroup_owner stepd = cgroup_owner_of_list(layouts[i].list),
                            own = cgroup_owner_of_list(
                                format("0::%s/step_3/%s\n", layouts[i].job, task)),
                            other = cgroup_owner_of_list(
                                format("0::%s/step_30/%s\n", layouts[i].job, task));
        assert_true(cgroup_same_step(&own, &stepd));
        assert_true(cgroup_same_job(&other, &stepd));
        assert_false(cgroup_same_step(&other, &stepd));
    }
}

TEST(test_other_cgroups_have_no_job)
{
    const char *lists[] = {"",
                           "0::/\n",
                           "0::/slurmstepd.scope/system\n",
                           "0::/job_12x/step_0\n",
                           "0::/job_12/a/step_0\n",
                           "0::/system.service/step_0\n"};
    for (size_t i = 0; i < COUNT(lists); i++) {
        struct cgroup_owner owner = cgroup_owner_of_list(lists[i]);
        assert_false(cgroup_same_job(&owner, &owner));
    }
    for (size_t i = 0; i < 5000; i++) {
        struct cgroup_owner owner =
            cgroup_owner_of_list(random_damage(layouts[i % COUNT(layouts)].list));
        assert_true(!*owner.step || cgroup_same_step(&owner, &owner));
    }
}

/* Whether the kill of process 77 in this job's cgroup is blamed on the task. */
static bool is_blamed(const char *job, struct task task)
{
    struct step_report report = {.step = {.job = 12, .uid = 5}};
    struct cgroup_memory memory = {.owner = {.sluid = SLUID}};
    struct oom_kills log = {0};
    auto_findings struct findings found = {0};
    oom_kills_take(&log,
                   format("oom-kill:constraint=CONSTRAINT_MEMCG,task_memcg=" SCOPE
                          "/%s/step_3/user/task_0,task=a,pid=77,uid=5",
                          job),
                   1);
    oom_kills_take(&log, "Memory cgroup out of memory: Killed process 77 (a) total-vm:9kB, UID:5",
                   1);
    oom_judge(&report, &task, &log, &memory, &found);
    return found.count;
}

TEST(test_a_kill_in_the_log_is_tied_to_its_job_by_sluid)
{
    struct task shell = {.pid = 76, .status = 137 << 8};
    assert_true(is_blamed(SLUID, shell));
    assert_false(is_blamed("sFNDM35NQ39R01", shell));
}

static void write_process(int pid, const char *pids)
{
    scratch_write(format("proc/%d/status", pid), format("Name:\ta\nNSpid:\t%s\nNSsid:\t1\n", pids));
}

TEST(test_a_tasks_pid_is_translated_from_its_slurmstepds_namespace)
{
    struct pidns_children known = {0};
    write_process(STEPD, "40\t2");
    write_process(41, "41\t9\t1"); /* in a container's namespace too */
    write_process(42, "42\t10");
    write_process(50, "50\t11"); /* another job's */
    scratch_write("proc/40/task/40/children", "41 ");
    auto_close int proc = open(scratch("proc"), O_PATH | O_CLOEXEC);
    assert_int_equal(pidns_depth(proc, STEPD), 1);
    assert_int_equal(pidns_find_child(proc, STEPD, 1, 9, &known), 41);
    scratch_write("proc/40/task/43/children", "42 ");
    assert_int_equal(pidns_find_child(proc, STEPD, 1, 10, &known), 42);
    assert_int_equal(pidns_find_child(proc, STEPD, 0, 11, &known), 11);
    assert_int_equal(pidns_own_pid(proc, 41), 1);

    int gone = pidns_find_child(proc, STEPD, 1, 11, &known);
    free(known.at);
    assert_true(pidns_is_unknown(gone));
    assert_true(is_blamed(SLUID, (struct task){.pid = gone, .status = SIGKILL}));
    assert_false(is_blamed("job_13", (struct task){.pid = gone, .status = SIGKILL}));
    assert_false(is_blamed(SLUID, (struct task){.pid = 42, .status = SIGKILL}));
}

static const char *moves(const char *of_task, const char *of_process)
{
    auto_names struct names files = {0};
    const char *all = "";
    cgroup_join_files(of_task, of_process, &files);
    array_each (file, &files)
        all = format("%s%s\n", all, *file);
    return all;
}

TEST(test_a_process_is_moved_to_each_cgroup_of_the_task)
{
    assert_string_equal(moves("0::/job_7/step_0/user/task_0\n", "0::/job_7/step_0/slurm\n"),
                        "/sys/fs/cgroup/job_7/step_0/user/task_0/cgroup.procs\n");
    assert_string_equal(moves("5:cpu,cpuacct:/job_7\n4:freezer:/job_7\n1:name=systemd:/a\n0::/a\n",
                              "5:cpu,cpuacct:/\n4:freezer:/job_77\n1:name=systemd:/a\n0::/a\n"),
                        "/sys/fs/cgroup/cpu,cpuacct/job_7/cgroup.procs\n"
                        "/sys/fs/cgroup/freezer/job_7/cgroup.procs\n");
    assert_string_equal(moves("0::/a\n", "0::/a\n"), "");
}
