/* As a task ends badly, gathers what only this node knows, and only now: whether memory ran out,
 * and whether the node had a fault of its own. The hub puts the step's deaths in order. */
#include <fcntl.h>
#include <stdio.h>

#include "base/clock.h"
#include "node.h"
#include "node/steps/oom.h"

static void judge_memory(struct live_step *step, const struct task *task)
{
    struct daemon *daemon = step->daemon;
    struct memory_group group;
    auto_findings struct findings found = {0};
    auto_ranges struct ranges ranks = {0};
    auto_close int root = open(daemon->service.config.root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct finding *known = findings_find(&step->fresh, CODE_CRASH_OOM);
    known = known ? known : findings_find(&step->report.findings, CODE_CRASH_OOM);
    memory_group_read(&group, root, &step->report.step, step->stepd);
    /* Slurm kills the rest of a step that has lost a rank, and those kills are not counted. */
    ranges_parse(&ranks, known ? known->ranks : NULL);
    group.kills = max64(group.kills - (int64_t)ranges_size(&ranks), 0);
    oom_judge(&step->report, task, &daemon->kernel.kills, &group, &found);
    if (found.count && known) {
        ranges_parse(&ranks, found.at[0].ranks);
        finding_set_ranks(known, &ranks);
    } else {
        findings_append(task->status ? &step->fresh : &step->report.findings, &found);
    }
}

/* A link that was already down is nothing to a program that does not use it. */
static void judge_node(struct live_step *step)
{
    struct node_resources now;
    launch_read_supply(step->daemon, &now);
    if (step->uses_fabric || now.links.count > step->supply.links.count)
        findings_append(&step->report.faults, &now.links);
    if (now.uncorrected > max64(step->supply.uncorrected, 0))
        findings_add(&step->report.faults, CODE_MEMORY_ECC, SEVERITY_FAIL, BLAME_NODE,
                     "the memory had an uncorrected error while the step ran");
    auto_findings struct findings logged = {0};
    klog_summary_findings(&step->daemon->kernel.book,
                          clock_steady() - (clock_wall() - step->report.step.started),
                          clock_steady(), &logged);
    array_each (finding, &logged) {
        text_replace(&finding->advice, NULL); /* it is for admins */
        if (finding_is_fault(finding))
            findings_copy(&step->report.faults, finding);
    }
    findings_free(&now.links);
}

void ending_judge(struct live_step *step, const struct task *task)
{
    size_t failed = 0;
    /* mpirun's agents exit with 0, whatever became of their ranks. */
    if ((!task->status && !step->report.proxy) || clock_wall() - task->ended > MINUTE)
        return;
    kernel_read(step->daemon);
    judge_memory(step, task);
    array_each (other, &step->report.tasks)
        failed += other->status != 0;
    if (failed == 1)
        judge_node(step);
}

void ending_look(struct live_step *step)
{
    char path[48], link[8];
    array_each (task, &step->report.tasks) {
        snprintf(path, sizeof path, "/proc/%lld/exe", (long long)task->pid);
        if (!task->ended && readlink(path, link, sizeof link) > 0)
            step->report.alive_at = clock_wall();
    }
    step->unreported = true;
    uplink_flush(step->daemon, true);
}
