#include "node/steps/task_exit.h"

#include <stdio.h>

#include "base/clock.h"
#include "finding/codes.h"
#include "job/crash.h"
#include "job/gpu_fault.h"
#include "node/context/context.h"
#include "node/health/kernel_log.h"
#include "node/health/monitor.h"
#include "node/hub_client/uplink.h"
#include "node/steps/launch.h"
#include "node/steps/node_faults.h"
#include "node/steps/oom.h"

static struct cgroup_memory read_cgroup(const struct live_step *live)
{
    const struct step *step = &live->report.step;
    auto_close int root = node_open_root();
    return cgroup_read_memory(root, (int)live->stepd, step->uid, step->job,
                              step_id_name(step->id).text);
}

static void judge_memory(struct live_step *step, const struct task *task)
{
    auto_findings struct findings found = {0};
    auto_ranges struct ranges ranks = {0};
    struct finding *known = findings_find(&step->unannounced, CODE_CRASH_OOM);
    known = known ? known : findings_find(&step->report.findings, CODE_CRASH_OOM);
    struct cgroup_memory group = read_cgroup(step);
    /* Slurm kills the rest of a step that has lost a rank, and those are not OOM kills. */
    ranges_parse(&ranks, known ? known->ranks : NULL);
    group.kills = max64(group.kills - (int64_t)ranges_size(&ranks), 0);
    oom_judge(&step->report, task, kernel_log_oom_kills(), &group, &found);
    if (found.count && known) {
        ranges_parse(&ranks, found.at[0].ranks);
        finding_set_ranks(known, &ranks);
    } else {
        findings_append(task->status ? &step->unannounced : &step->report.findings, &found);
    }
}

void task_exit_judge_torchrun_rank(struct live_step *step, const struct task *rank)
{
    struct findings *found = &step->report.torchrun.findings;
    if (found->count || (crash_signal(rank->status) != SIGKILL && !rank->status_unknown))
        return;
    struct step_report as_ranks = {.step = step->report.step};
    as_ranks.step.id = 0; /* in a batch script too */
    kernel_log_read();
    struct cgroup_memory group = read_cgroup(step);
    oom_judge(&as_ranks, rank, kernel_log_oom_kills(), &group, found);
}

void task_exit_judge_node(struct live_step *step)
{
    kernel_log_read();
    node_faults_update(step);
    array_each (fault, &step->report.faults)
        if (!gpu_fault_is(fault))
            return;
    auto_findings struct findings logged = {0};
    int64_t now = clock_steady(), started = now - (clock_wall() - step->report.step.started);
    launch_find_new_faults(step, &step->report.faults);
    klog_summary_findings(kernel_log_summary(), started, now, &logged);
    gpu_faults_set_index(&logged, monitor_gpus());
    gpu_faults_select(&logged, &(struct findings){0}, step->report.step.gpus, &step->report.faults);
    array_each (finding, &logged) {
        text_replace(&finding->advice, NULL); /* it is for admins */
        if (finding_is_fault(finding) && !gpu_fault_is(finding))
            findings_copy(&step->report.faults, finding);
    }
}

void task_exit_judge(struct live_step *step, const struct task *task)
{
    size_t failed = 0;
    /* mpirun's agents exit with 0, however their ranks ended. */
    if ((!task->status && !step->report.proxy) || clock_wall() - task->ended > MINUTE)
        return;
    kernel_log_read();
    judge_memory(step, task);
    array_each (other, &step->report.tasks)
        failed += other->status != 0;
    if (failed == 1)
        task_exit_judge_node(step);
}

void task_exit_report_alive(struct live_step *step)
{
    char path[48], link[8];
    array_each (task, &step->report.tasks) {
        snprintf(path, sizeof path, "/proc/%lld/exe", (long long)task->pid);
        if (!task->ended && readlink(path, link, sizeof link) > 0)
            step->report.alive_at = clock_wall();
    }
    step->unreported = true;
    uplink_flush(true);
}

/* A GPU's fault may name its process. Otherwise it counts for a job only if no other is here. */
static bool is_about_step(const struct live_step *step, const char *message)
{
    const char *pid = text_after(strstr(message, ", pid="), ", pid=");
    const struct live_step *owner = pid ? steps_find_by_process((int)strtol(pid, NULL, 10)) : NULL;
    bool alone = true;
    steps_each (other)
        alone &= other->report.step.job == step->report.step.job;
    return owner ? owner == step : alone;
}

void task_exit_note_kernel_line(const struct log_class *class, const char *message)
{
    steps_each (step) {
        if (findings_find(&step->report.findings, class->code) ||
            text_equal(class->code, CODE_KERNEL_JOB_OOM) ||
            (class->blame == BLAME_JOB && !is_about_step(step, message)))
            continue;
        if (class->names_process)
            findings_add(&step->report.findings, class->code, SEVERITY_INFO, class->blame,
                         "the kernel logged that %s", code_find(class->code)->meaning);
        else
            findings_add(&step->report.findings, class->code, SEVERITY_INFO, class->blame,
                         "the kernel logged \"%.200s\" while it ran", message);
        step_changed(step);
    }
}
