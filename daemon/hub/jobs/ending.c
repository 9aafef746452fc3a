/* Classifies the end of a step. */
#include "hub/jobs/ending.h"

#include "job/verdict.h"

/* A node that dies never reports its end, and Slurm kills the step's other tasks. */
static bool lost_a_node(const struct step_reports *reports, const struct node_lookup *lookup)
{
    bool lost = false, harmed = false;
    array_each (report, reports) {
        struct node_facts facts = lookup->node(lookup->context, report->node);
        if (!report->ended && !facts.silent && !facts.down)
            return false;
        lost |= !report->ended;
        harmed |= report->ended && step_report_has_failed_task(report);
    }
    return lost && harmed;
}

static bool is_job_error(const struct finding *finding)
{
    return finding->blame == BLAME_JOB && code_has(finding->code, FLAG_JOB_ERROR);
}

enum ending ending_of(const struct step_reports *reports, const struct findings *found,
                      const struct node_lookup *lookup)
{
    const struct step_report *first = reports->at;
    if (!reports->count || (!step_has_ranks(&first->step) && first->step.id != STEP_BATCH))
        return ENDING_UNKNOWN;
    enum ending failed = step_has_ranks(&first->step) ? ENDING_STEP_FAILED : ENDING_SCRIPT_FAILED;
    const char *state = verdict_state(reports, found);
    if (text_equal(state, "running"))
        return lost_a_node(reports, lookup) ? failed : ENDING_UNKNOWN;
    if (text_equal(state, "killed"))
        return ENDING_UNKNOWN;
    array_each (finding, found)
        if (finding->severity == SEVERITY_FAIL && is_job_error(finding))
            return ENDING_UNKNOWN;
    /* mpirun's agents may succeed whatever became of their ranks, and fail on a cancel. */
    if (findings_have_family(found, FAMILY_HANG, SEVERITY_FAIL) ||
        findings_have_family(found, FAMILY_CRASH, SEVERITY_FAIL) ||
        findings_have(found, CODE_LAUNCH_NO_CHECK_IN, SEVERITY_FAIL))
        return failed;
    if (text_equal(state, "completed"))
        return ENDING_PASSED;
    return first->proxy ? ENDING_UNKNOWN : failed;
}

void ending_nodes(const struct step_reports *reports, enum ending ending, struct names *nodes)
{
    /* A script's list is its allocation, and one that succeeds may have used little of it. */
    if (step_has_ranks(&reports->at[0].step) || ending != ENDING_PASSED)
        hostlist_expand(nodes, text_or(step_reports_nodelist(reports), ""));
    array_each (report, reports)
        names_add(nodes, report->node);
}
