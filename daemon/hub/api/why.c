/* GET /v1/why: why a job failed or is slow, or what it is doing. */
#include "base/user.h"
#include "hub/api/routes.h"
#include "hub/cluster/node_table.h"
#include "hub/core/privacy.h"
#include "hub/core/service.h"
#include "hub/http/request.h"
#include "hub/jobs/array_summary.h"
#include "hub/jobs/hang_monitor.h"
#include "hub/jobs/idle_gpus.h"
#include "hub/jobs/job_inventory.h"
#include "hub/jobs/job_query.h"
#include "hub/jobs/slow_ranks.h"
#include "hub/jobs/step_performance.h"
#include "hub/slurm/view.h"
#include "job/check_in.h"
#include "job/conclusion.h"
#include "job/crash.h"

#define MAX_PROGRAMS_LENGTH 256
#define MIN_WAIT 150 /* for the reports of a job that has only just ended */
/* Nodes delay a healthy step's report by a second, so the latest job may not be known yet. */
#define LATEST_JOB_WAIT (6 * SECOND / 5)

/* For a running step whose progress is not tracked. */
static void describe_nodes(const struct step_reports *reports, struct why_step *out)
{
    struct node_lookup lookup = node_table_lookup();
    auto_findings struct findings faults = {0};
    allocation_explain(step_reports_nodelist(reports), &lookup, &faults);
    findings_redact(&faults, (uid_t)reports->at[0].step.uid);
    out->has_node_events = true;
    array_each (finding, &faults)
        names_add(&out->node_events, finding->summary);
}

static bool has_tracker(const struct config *config, const struct step *step)
{
    return config->tracker && user_job_in_scope(config->tracker_users, config->tracker_partitions,
                                                (uid_t)step->uid, step->partition);
}

/* Whether this is a batch script, and some step of its job runs. */
static bool waits_for_a_step(const struct job_query *job_query, const struct step *script)
{
    for (size_t i = 0; i < job_query->count && !step_has_ranks(script); i++) {
        const struct step_reports *reports = &job_query->steps[i].reports;
        if (step_job(&reports->at[0].step) == step_job(script) &&
            step_has_ranks(&reports->at[0].step) && !verdict_has_ended(reports))
            return true;
    }
    return false;
}

/* Sets the step's activity. Returns it, or NULL if some of the step's nodes have not answered. */
static const struct activities *describe_activity(struct request *request,
                                                  const struct job_query *job_query,
                                                  const struct step *step, struct why_step *out)
{
    bool whole;
    const struct observations *seen =
        hang_monitor_observations(step_job(step), request->arrived, &whole);
    out->has_activity = true;
    if (seen && !waits_for_a_step(job_query, step))
        observations_describe(seen, step_job(step), step->id, &out->activity);
    return whole ? &out->activity : NULL;
}

/* A heterogeneous step's programs are joined as on srun's command line. */
static void describe_program(const struct step_reports *reports, struct why_step *out)
{
    auto_buf struct buf text = {0};
    const char *last = reports->at[0].step.program;
    buf_puts(&text, text_or(last, ""));
    array_each (report, reports) {
        const char *program = report->step.program;
        if (report->step.het_step && program && !text_equal(program, last) &&
            text.length < MAX_PROGRAMS_LENGTH)
            buf_printf(&text, " : %s", last = program);
    }
    text_replace(&out->program, last ? buf_text(&text) : NULL);
}

/* Returns the grounds that the step gives for an all-clear. */
static enum grounds describe(struct request *request, const struct job_query *job_query,
                             const struct queried_step *queried_step, struct why_step *out)
{
    const struct step_reports *reports = &queried_step->reports;
    const struct findings *found = &queried_step->findings;
    const struct step *step = &reports->at[0].step;
    const char *state = verdict_state(reports, found);
    out->ending = text_equal(state, "killed") ? crash_by_request(reports) : NULL;
    text_replace(&out->id, step_name(step).text);
    out->restart = job_query_restart(queried_step);
    describe_program(reports, out);
    text_replace(&out->kind, !step_has_ranks(step)  ? "script"
                             : reports->at[0].proxy ? "mpirun"
                                                    : "srun");
    text_replace(&out->state, state);
    text_replace(&out->nodes, step_reports_nodelist(reports));
    out->tasks = step->task_count;
    out->started = step->started;
    bool watched = false;
    array_each (report, reports)
        watched |= report->tracked != 0;
    out->progress_watched = watched;
    bool running = text_equal(state, "running");
    out->not_watched = conclusion_unwatched(reports, running, has_tracker(hub_config(), step));
    if (!watched && running && step_has_ranks(step))
        describe_nodes(reports, out);
    out->performance = step_performance(job_query, queried_step);
    verdict_ruled_out(reports, found, &out->ruled_out);
    return conclusion_grounds(state,
                              running ? describe_activity(request, job_query, step, out) : NULL);
}

static void describe_array(struct job_query *job_query, struct why_array *array)
{
    CLEANUP(array_summary_free) struct array_summary summary = {0};
    array_summarize(job_query, &summary);
    auto_free char *troubled = ranges_text(&summary.troubled);
    array->started_count = (int64_t)ranges_size(&summary.started);
    array->troubled_count = (int64_t)ranges_size(&summary.troubled);
    text_replace(&array->troubled, text_or(troubled, ""));
}

static void answer(struct request *request, struct job_query *job_query)
{
    SCOPED(why_reply, reply);
    text_replace(&reply.job, job_name_text(&job_query->name).text);
    text_replace(&reply.user, user_name((uid_t)job_query->uid).text);
    reply.step_count = job_query->total;
    if (job_query_is_array(job_query))
        describe_array(job_query, &reply.array);
    job_query_judge(job_query);
    enum grounds weakest = GROUNDS_HEALTHY;
    for (size_t i = 0; i < job_query->count; i++) {
        enum grounds grounds =
            describe(request, job_query, &job_query->steps[i], array_push(&reply.steps));
        weakest = grounds > weakest ? grounds : weakest;
    }
    job_query_collect(job_query, &reply.findings);
    if (!slurm_hides(request->uid, PRIVATE_NODES))
        job_inventory_hints(job_query, &reply.findings);
    job_query_label(job_query, &reply.findings);
    hang_monitor_add_unusable(job_query, request->arrived, &reply.findings);
    idle_gpus_judge(job_query, &reply.findings);
    slow_ranks_judge(job_query, &reply.findings);
    reply.conclusion = reply.findings.count
                           ? NULL
                           : conclusion_text(weakest, job_name_text(&job_query->name).text);
    reply.all_clear = !reply.findings.count && weakest == GROUNDS_HEALTHY;
    request_answer(request, codec_encode(&why_reply_schema, &reply));
}

bool wait_for_job_reports(struct request *request)
{
    return request_wait(request, TOPIC_OWN,
                        request_argument(request, "job") ? MIN_WAIT : LATEST_JOB_WAIT);
}

void serve_why(struct request *request)
{
    CLEANUP(job_query_free) struct job_query job_query = {0};
    if (wait_for_job_reports(request))
        return;
    if (job_query_open(request, request_argument(request, "job"), &job_query) &&
        !hang_monitor_refresh(request, &job_query))
        answer(request, &job_query);
}
