#include "node/steps/oom.h"

#include <stdio.h>

#include "job/crash.h"
#include "procfs/pidns.h"

/* How long a wrapper takes to end after its child is killed. */
#define WRAPPER_DELAY (10 * SECOND)

static const struct oom_kill *find_kill(const struct step_report *report, const struct task *task,
                                        const struct oom_kills *log, const char *sluid)
{
    struct cgroup_owner own = {.job = report->step.job};
    text_set(own.sluid, sluid);
    /* A shell exits with 137 when its child is killed, and the log may not name the child's job.
     * Nor can the pid identify a task that ended before its pid was translated. */
    bool by_wrapper = crash_signal(task->status) == SIGKILL &&
                      (WIFEXITED(task->status) || pidns_is_unknown(task->pid));
    const struct oom_kill *found = NULL;
    for (size_t i = 0; i < COUNT(log->kills) && i < log->kill_count; i++) {
        const struct oom_kill *kill = &log->kills[i];
        /* A kill with the step's start time is usually from before the step, so only its pid
         * can tie it to the step. */
        if (kill->pid == task->pid && kill->time >= report->step.started)
            return kill;
        if (kill->time <= report->step.started)
            continue;
        bool recent = task->ended - kill->time < WRAPPER_DELAY;
        /* Without the step's cgroup, a SLUID says nothing. */
        bool names_job = kill->owner.job || (*kill->owner.sluid && *sluid);
        if (recent &&
            (names_job ? cgroup_same_job(&kill->owner, &own) && (by_wrapper || report->proxy)
                       : by_wrapper && (kill->uid < 0 || kill->uid == report->step.uid)))
            found = kill;
    }
    return found;
}

static struct finding *add_finding(const char *who, bool by_limit, int64_t limit, int64_t peak,
                                   struct findings *out)
{
    auto_buf struct buf text = {0};
    buf_printf(&text, "%s was killed for want of memory: ", who);
    if (by_limit)
        buf_printf(&text, "the job met its own limit%s%s", limit ? " of " : "",
                   limit ? text_size(limit).text : "");
    else
        buf_printf(&text, "the node ran out%s%s%s", limit ? " (the job may use " : "",
                   limit ? text_size(limit).text : "", limit ? ")" : "");
    if (peak)
        buf_printf(&text, ", with a peak of %s", text_size(peak).text);
    bool over_limit = by_limit || (limit && peak > limit);
    struct finding *finding =
        findings_add(out, CODE_CRASH_OOM, SEVERITY_FAIL, over_limit ? BLAME_JOB : BLAME_NODE, "%s",
                     buf_text(&text));
    if (over_limit)
        finding_advise(finding, "Ask for more with --mem or --mem-per-cpu, run fewer ranks a node, "
                                "or make the problem smaller.");
    else
        finding_advise(finding, "No limit of the job's was met. Run fewer ranks a node; if the job "
                                "needs less than the node has, tell the admins.");
    finding_set_subject(finding, by_limit ? "job" : "node");
    if (limit)
        finding_set_number(finding, "limit_bytes", limit);
    if (peak)
        finding_set_number(finding, "peak_bytes", peak);
    return finding;
}

void oom_judge(const struct step_report *report, const struct task *task,
               const struct oom_kills *log, const struct cgroup_memory *group, struct findings *out)
{
    const struct oom_kill *kill = find_kill(report, task, log, group->owner.sluid);
    bool counted = group->kills && (report->proxy || crash_signal(task->status) == SIGKILL);
    if (!kill && !counted)
        return;
    struct oom_kill logged = kill ? *kill : (struct oom_kill){.by_limit = group->met_limit};
    bool is_rank = step_has_ranks(&report->step) && !report->proxy;
    char who[64];
    if (is_rank)
        snprintf(who, sizeof who, "rank %lld", (long long)task->rank);
    else
        snprintf(who, sizeof who, "%s", text_or(logged.name, "a process"));
    int64_t limit = logged.by_limit && logged.limit ? logged.limit
                    : group->limit                  ? group->limit
                                                    : report->step.memory;
    struct finding *finding =
        add_finding(who, logged.by_limit, limit,
                    max64(group->peak, logged.usage ? logged.usage : logged.resident), out);
    auto_ranges struct ranges ranks = {0};
    if (is_rank)
        ranges_add(&ranks, (uint32_t)task->rank, (uint32_t)task->rank);
    finding_set_ranks(finding, &ranks);
}
