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
    auto_findings struct findings found = {0};
    struct node_lookup lookup = node_table_lookup();
    struct placement_summary placements = {0};
    struct merge unconfirmed = {0};
    auto_findings struct findings recent = {0};
    if (wait_for_job_reports(request) ||
        !job_query_open(request, request_argument(request, "job"), &job_query) ||
        wait_for_surveys(request, &job_query))
        return;
    auto_json json_object *reply = json_object_new_object();
    json_set_text(reply, "job", job_name_text(&job_query.name).text);
    json_object *steps = json_set_list(reply, "steps");
    job_query_judge(&job_query);
    job_query_each (step, &job_query) {
        auto_json json_object *layouts = json_object_new_array();
        verdict_add_layouts(&step->reports, &lookup, layouts, &placements);
        add_unconfirmed(request, &step->reports, &placements, &unconfirmed);
        layouts_finish(layouts);
        json_object *item = json_length(layouts) ? json_append_object(steps) : NULL;
        json_set_text(item, "id", step_name(&step->reports.at[0].step).text);
        json_set_text(item, "program", step->reports.at[0].step.program);
        json_set(item, "layouts", json_object_get(layouts));
    }
    job_query_collect(&job_query, &found);
    for (size_t i = found.count; i-- > 0;)
        if (code_family(found.at[i].code) != FAMILY_BINDING)
            findings_remove(&found, i);
    merge_finish(&unconfirmed, 0, &recent);
    idle_gpus_judge(&job_query, &found);
    array_each (finding, &recent)
        if (!findings_find(&found, finding->code))
            findings_copy(&found, finding);
    placement_approve(&placements, &found);
    json_set_findings(reply, &found);
    if (placements.ranks || placements.scripts || found.count)
        request_answer(request, json_object_get(reply));
    else
        request_refuse(
            request, MHD_HTTP_NOT_FOUND,
            "no rank of job %s has been seen, and no busy process: it has run no srun, and "
            "nothing else for more than a few seconds",
            job_name_text(&job_query.name).text);
}
