/* Selects and words the notice of a node's failure for one step. */
#include "job/node_failure.h"

#include "job/gpu_fault.h"

#define NOTICE_MARK "while_running"
#define FAILED_PEER "failed_node"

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

const char *node_failure_place(const struct step_report *report, const struct finding *finding)
{
    const struct evidence *peer =
        node_failure_is_notice(finding) ? finding_evidence(finding, FAILED_PEER) : NULL;
    return peer && peer->text ? peer->text : report->node;
}

/* `gpus` are those that the job holds on the failing node. */
static bool notify(struct step_report *report, const struct findings *faults, const char *gpus,
                   bool of_peer, int64_t now)
{
    const struct finding *chosen = NULL;
    /* A notice of another node's or the module's fault does not keep out one of this node's. */
    bool is_own = !of_peer && !findings_find(faults, CODE_MODULE_FAILING);
    array_each (finding, &report->findings)
        if (node_failure_is_notice(finding) &&
            !(is_own && (finding_evidence(finding, FAILED_PEER) ||
                         text_equal(finding->code, CODE_MODULE_FAILING))))
            return false;
    array_each (fault, faults)
        if (has_hit(report, fault, now) && (!chosen || (gpu_fault_is_elsewhere(chosen, gpus) &&
                                                        !gpu_fault_is_elsewhere(fault, gpus))))
            chosen = fault;
    if (!chosen)
        return false;
    if (!of_peer)
        findings_drop(&report->findings, chosen->code); /* the note of the kernel's line */
    struct finding *notice = findings_add(&report->findings, chosen->code, SEVERITY_WARN,
                                          chosen->blame, "%s", chosen->summary);
    static const char *const kept[] = {"since", "gpu"};
    for (size_t i = 0; i < COUNT(kept); i++)
        if (finding_evidence(chosen, kept[i]))
            finding_set_number(notice, kept[i], finding_evidence(chosen, kept[i])->number);
    finding_set_subject(notice, chosen->subject);
    finding_set_number(notice, NOTICE_MARK, 1);
    if (of_peer)
        finding_set_text(notice, FAILED_PEER, text_or(chosen->nodes, ""));
    bool elsewhere = gpu_fault_is_elsewhere(chosen, gpus);
    if (elsewhere)
        finding_set_number(notice, "gpu_held", 0);
    finding_advise(notice, "The machine is at fault, not your program. %s",
                   elsewhere ? "Your job does not hold that GPU, and may be unaffected."
                             : "If the job fails, hangs or slows down, submit it again.");
    return true;
}

bool node_failure_notify(struct step_report *report, const struct findings *faults, int64_t now)
{
    return notify(report, faults, report->step.gpus, false, now);
}

bool node_failure_notify_of_peer(struct step_report *script, const struct findings *faults,
                                 int64_t now)
{
    /* The script knows only its own node's GPUs. A job with none there has asked for none. */
    const char *gpus = text_equal(script->step.gpus, STEP_NO_GPUS) ? STEP_NO_GPUS : NULL;
    return notify(script, faults, gpus, true, now);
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
