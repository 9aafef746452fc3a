/* GET /v1/binding: where a job's ranks and threads run. Nodes that still run them survey them
 * again first. */
#include "base/clock.h"
#include "binding/layout.h"
#include "finding/merge.h"
#include "hub/api/routes.h"
#include "hub/cluster/node_table.h"
#include "hub/http/request.h"
#include "hub/jobs/idle_gpus.h"
#include "hub/jobs/job_query.h"
#include "hub/jobs/steps.h"

#define SURVEY_WAIT (4 * SECOND)

static bool wait_for_surveys(struct request *request, const struct job_query *job_query)
{
    bool first = !request->asked, pending = false;
    request->asked = first ? clock_wall() : request->asked;
    job_query_each (step, job_query) {
        array_each (report, &step->reports) {
            if (report->ended || report->surveyed >= request->asked)
                continue;
            pending = true;
            if (first)
                steps_send_command(report, &(struct node_command){COMMAND_SURVEY, request->asked});
        }
    }
    return pending && request_wait(request, TOPIC_JOBS, SURVEY_WAIT);
}

/* Collects what the step's nodes see now, but have not seen for long enough to warn the job. */
static void add_unconfirmed(const struct request *request, const struct step_reports *reports,
                            struct placement_summary *summary, struct merge *unconfirmed)
{
    array_each (report, reports) {
        auto_findings struct findings found = {0};
        if (report->ended)
            continue;
        summary->inconclusive |= report->surveyed < request->asked;
        json_each (placement, report->placement)
            json_findings(placement, &found);
        array_each (finding, &found) {
            finding->severity = SEVERITY_INFO;
            finding_advise(
                finding,
                "This has been seen for only a few seconds; the job is warned if it lasts.");
            merge_add(unconfirmed, report->node, finding);
        }
    }
}

void serve_binding(struct request *request)
{
    CLEANUP(job_query_free) struct job_query job_query = {0};
    SCOPED(binding_reply, reply);
    struct findings *found = &reply.findings;
    struct node_lookup lookup = node_table_lookup();
    struct placement_summary placements = {0};
    struct merge unconfirmed = {0};
    auto_findings struct findings recent = {0};
    if (wait_for_job_reports(request) ||
        !job_query_open(request, request_argument(request, "job"), &job_query) ||
        wait_for_surveys(request, &job_query))
        return;
    text_replace(&reply.job, job_name_text(&job_query.name).text);
    job_query_judge(&job_query);
    job_query_each (step, &job_query) {
        struct layouts layouts = {0};
        verdict_add_layouts(&step->reports, &lookup, &layouts, &placements);
        add_unconfirmed(request, &step->reports, &placements, &unconfirmed);
        layouts_finish(&layouts);
        if (!layouts.count)
            continue;
        struct binding_step *item = array_push(&reply.steps);
        text_replace(&item->id, step_name(&step->reports.at[0].step).text);
        text_replace(&item->program, step->reports.at[0].step.program);
        item->set.layouts = layouts;
    }
    job_query_collect(&job_query, found);
    for (size_t i = found->count; i-- > 0;)
        if (code_family(found->at[i].code) != FAMILY_BINDING)
            findings_remove(found, i);
    merge_finish(&unconfirmed, 0, &recent);
    idle_gpus_judge(&job_query, found);
    array_each (finding, &recent)
        if (!findings_find(found, finding->code))
            findings_copy(found, finding);
    placement_approve(&placements, found);
    if (placements.ranks || placements.scripts || found->count)
        request_answer(request, codec_encode(&binding_reply_schema, &reply));
    else
        request_refuse(
            request, MHD_HTTP_NOT_FOUND,
            "no rank of job %s has been seen, and no busy process: it has run no srun, and "
            "nothing else for more than a few seconds",
            job_name_text(&job_query.name).text);
}
