/* A script's status does not decide: many end with an `echo`, whatever became of their srun. A job
 * counts as having succeeded if its script exits with 0 and some step has completed since the
 * crash, or if only the script's own programs crashed, and its last mpirun did not. */
#include "hub/jobs/requeue_rules.h"

#include "job/node_failure.h"

/* Allowed between slurmctld's clock and a node's. Slurm delays a restart by at least 5 s. */
#define CLOCK_SKEW (2 * SECOND)

static bool has_failed(const struct step_reports *reports)
{
    array_each (report, reports)
        if (node_failure_crash_time(report))
            return true;
    return false;
}

/* The step's first failure, or its end or start if no task has failed. */
static int64_t failure_time(const struct step_reports *reports)
{
    int64_t first = 0;
    array_each (report, reports) {
        int64_t time = node_failure_crash_time(report);
        first = time && (!first || time < first) ? time : first;
    }
    return first ? first : max64(step_reports_ended(reports), reports->at[0].step.started);
}

static bool has_own_error(const struct queried_step *step)
{
    array_each (finding, &step->findings)
        if (finding->severity == SEVERITY_FAIL && finding->blame == BLAME_JOB &&
            code_has(finding->code, FLAG_JOB_ERROR))
            return true;
    return false;
}

/* A launch finding may be about a GPU that the program goes on without. */
static const struct finding *failure_by_node(const struct queried_step *step)
{
    array_each (finding, &step->findings) {
        if (!finding_is_fault(finding))
            continue;
        enum code_family family = code_family(finding->code);
        if (family == FAMILY_CRASH || family == FAMILY_HANG ||
            text_equal(finding->code, CODE_LAUNCH_NO_CHECK_IN) ||
            (family == FAMILY_LAUNCH && has_failed(&step->reports) && !has_own_error(step)))
            return finding;
    }
    return NULL;
}

/* A crash names the ranks' nodes, and the fault that comes with it names the faulty ones. */
static const struct finding *fault_behind(const struct queried_step *step,
                                          const struct finding *failure)
{
    if (code_family(failure->code) == FAMILY_CRASH)
        array_each (finding, &step->findings)
            if (finding_is_fault(finding) && !code_has(finding->code, FLAG_ABOUT_JOB))
                return finding;
    return failure;
}

/* Whether this other step shows that the script has carried on since the failure. A step that has
 * just ended may still be running as far as the hub knows, but its failure would be known. */
static bool shows_progress(const struct queried_step *step, int64_t failed, bool passed,
                           bool earlier_counts)
{
    const char *state = verdict_state(&step->reports, &step->findings);
    int64_t ended = step_reports_ended(&step->reports);
    if (text_equal(state, "running") ? has_failed(&step->reports) || failure_by_node(step)
                                     : !text_equal(state, "completed"))
        return false;
    return step->reports.at[0].step.started > failed ? ended || passed
                                                     : passed && earlier_counts && ended > failed;
}

static bool went_on(const struct job_query *run, const struct queried_step *cause,
                    const struct step_report *script)
{
    bool runs = !script->script_held, passed = !runs && !step_report_has_failed_task(script);
    bool in_script = !step_has_ranks(&cause->reports.at[0].step);
    if (in_script && script->mpirun != MPIRUN_FAILED)
        return passed;
    if ((runs || passed) && cause->reports.at[0].proxy && script->mpirun == MPIRUN_RETRIED)
        return true;
    int64_t failed = failure_time(&cause->reports);
    job_query_each (step, run) {
        if (step == cause || !step_has_ranks(&step->reports.at[0].step))
            continue;
        /* The step of a failed mpirun's agents may itself complete. */
        if (shows_progress(step, failed, passed, !in_script))
            return true;
        if (runs && !failure_by_node(step) &&
            text_equal(verdict_state(&step->reports, &step->findings), "running"))
            return true;
    }
    return false;
}

struct run_summary requeue_summarize(const struct job_query *run, const struct step_report *script)
{
    struct run_summary summary = {.script = script->ended         ? SCRIPT_OVER
                                            : script->script_held ? SCRIPT_HELD
                                                                  : SCRIPT_RUNS};
    const struct queried_step *cause = NULL;
    int64_t failed = 0;
    job_query_each (step, run) { /* in order of start */
        const struct finding *failure = failure_by_node(step);
        bool is_script = !step_has_ranks(&step->reports.at[0].step);
        if (has_failed(&step->reports)) {
            failed = max64(failed, failure_time(&step->reports));
            summary.own_error = has_own_error(step);
        }
        /* Whether a script has survived the crash of its own program shows only in its status. */
        if (!failure ||
            (is_script && !script->script_held && code_family(failure->code) != FAMILY_HANG))
            continue;
        cause = step;
        summary.failure = failure;
    }
    summary.failed_ago = max64(script->tasks.count ? script->tasks.at[0].ended - failed : 0, 0);
    if (!cause)
        return summary;
    summary.cause = code_family(summary.failure->code) == FAMILY_HANG ? CAUSE_HANG : CAUSE_CRASH;
    summary.fault = fault_behind(cause, summary.failure);
    /* A hang never ends by itself, so other steps are not waited for. */
    bool hangs = summary.cause == CAUSE_HANG && summary.script == SCRIPT_RUNS &&
                 !verdict_has_ended(&cause->reports);
    summary.went_on = !hangs && went_on(run, cause, script);
    return summary;
}

static bool is_this_run(const struct requeue_facts *facts)
{
    const struct slurm_job_record *job = facts->job;
    return job->uid == facts->uid && job->running && job->started <= facts->started + CLOCK_SKEW;
}

enum requeue_verdict requeue_decide(const struct requeue_facts *facts)
{
    const struct run_summary *run = &facts->run;
    bool held = run->script == SCRIPT_HELD;
    if (run->script == SCRIPT_OVER || (!held && (!run->cause || run->went_on)))
        return REQUEUE_IDLE;
    if (!run->cause)
        return !run->own_error && run->failed_ago + facts->held_for < REQUEUE_BLAME_WAIT
                   ? REQUEUE_WAIT
                   : REQUEUE_NO_CAUSE;
    if (run->went_on)
        return REQUEUE_WENT_ON;
    if (!held && run->cause == CAUSE_CRASH && facts->cause_age < REQUEUE_RETRY_WAIT)
        return REQUEUE_WAIT;
    if (held && facts->held_for < REQUEUE_REPORT_WAIT)
        return REQUEUE_WAIT;
    if (facts->drain == DRAIN_AWAITED && (!held || facts->held_for < REQUEUE_DRAIN_WAIT))
        return REQUEUE_WAIT;
    if (!facts->job)
        return REQUEUE_ASK_SLURM;
    if (!is_this_run(facts))
        return REQUEUE_NOT_RUNNING;
    if (!facts->job->may_requeue)
        return REQUEUE_FORBIDDEN;
    /* Slurm's count is the lower if the id was reused by a job that has no submit time. */
    if (min64(facts->requeues, facts->job->restarts) >= MAX_REQUEUES)
        return REQUEUE_LIMIT;
    return facts->drain == DRAIN_EFFECTIVE   ? REQUEUE_NOW
           : facts->drain == DRAIN_SIMULATED ? REQUEUE_DRY_RUN
                                             : REQUEUE_NOT_DRAINED;
}

const char *requeue_refusal(enum requeue_verdict verdict)
{
    switch (verdict) {
    case REQUEUE_WENT_ON:
        return "its script carried on after the node's fault";
    case REQUEUE_NOT_DRAINED:
        return "the faulty node has not been drained, so it could run there again";
    case REQUEUE_FORBIDDEN:
        return "it has --no-requeue, or this cluster's jobs need --requeue";
    case REQUEUE_LIMIT:
        return "Rollcall has requeued it 3 times, which is the limit";
    case REQUEUE_DRY_RUN:
        return "this cluster runs Rollcall as a dry run, so the faulty node is not drained";
    default:
        return NULL;
    }
}
