/* Selects and words the notice of a node's failure for one step. */
#include "job/node_failure.h"

#include "job/gpu_fault.h"

#define NOTICE_MARK "while_running"

bool node_failure_is_notice(const struct finding *finding)
{
    return finding_evidence(finding, NOTICE_MARK) && !code_has(finding->code, FLAG_ABOUT_JOB);
}

static bool has_hit(const struct step_report *report, const struct finding *fault, int64_t now)
{
    const struct evidence *age = finding_evidence(fault, "age");
    int64_t crashed = node_failure_crash_time(report);
    if (report->ended || (crashed && now - crashed < LATE_FAULT_WINDOW))
        return findings_find(&report->faults, fault->code) &&
               !gpu_fault_is_elsewhere(fault, report->step.gpus);
    return age && report->step.started <= now - age->number;
}

bool node_failure_notify(struct step_report *report, const struct findings *faults, int64_t now)
{
    const char *gpus = report->step.gpus;
    const struct finding *chosen = NULL;
    array_each (finding, &report->findings)
        if (node_failure_is_notice(finding))
            return false;
    array_each (fault, faults)
        if (has_hit(report, fault, now) && (!chosen || (gpu_fault_is_elsewhere(chosen, gpus) &&
                                                        !gpu_fault_is_elsewhere(fault, gpus))))
            chosen = fault;
    if (!chosen)
        return false;
    findings_drop(&report->findings, chosen->code); /* the note of the kernel's line */
    struct finding *notice = findings_add(&report->findings, chosen->code, SEVERITY_WARN,
                                          chosen->blame, "%s", chosen->summary);
    static const char *const kept[] = {"since", "gpu"};
    for (size_t i = 0; i < COUNT(kept); i++)
        if (finding_evidence(chosen, kept[i]))
            finding_set_number(notice, kept[i], finding_evidence(chosen, kept[i])->number);
    finding_set_subject(notice, chosen->subject);
    finding_set_number(notice, NOTICE_MARK, 1);
    bool elsewhere = gpu_fault_is_elsewhere(chosen, gpus);
    if (elsewhere)
        finding_set_number(notice, "gpu_held", 0);
    finding_advise(notice, "The machine is at fault, not your program. %s",
                   elsewhere ? "Your job does not hold that GPU, and may be unaffected."
                             : "If the job fails, hangs or slows down, submit it again.");
    return true;
}

static int64_t first_failure(const struct tasks *tasks)
{
    int64_t first = 0;
    array_each (task, tasks)
        if (task->status && task->ended && (!first || task->ended < first))
            first = task->ended;
    return first;
}

int64_t node_failure_crash_time(const struct step_report *report)
{
    int64_t time = max64(first_failure(&report->tasks), first_failure(&report->lost));
    return report->torchrun.outcome == TORCHRUN_FAILED
               ? max64(time, first_failure(&report->torchrun.ranks))
               : time;
}
