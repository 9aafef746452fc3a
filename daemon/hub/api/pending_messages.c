/* What srun and salloc ask on their user's behalf: what the job's output has not shown yet. The
 * answer counts as told. What the caller claims is stored with the caller's own step, and is never
 * a reason to drain. */
#include "hub/api/routes.h"
#include "hub/cluster/node_table.h"
#include "hub/core/privacy.h"
#include "hub/core/service.h"
#include "hub/db/db.h"
#include "hub/db/steps.h"
#include "hub/http/request.h"
#include "hub/jobs/blocked_steps.h"
#include "hub/jobs/job_query.h"
#include "hub/jobs/steps.h"
#include "hub/jobs/user_messages.h"
#include "job/check_in.h"

#define UNKNOWN_WAIT (SECOND / 2)

static void take_untold(struct job_query *job_query, const struct findings *absent,
                        struct findings *out)
{
    db_begin(false);
    if (absent->count && job_query->count == 1) {
        db_step_set_notes(job_query->steps[0].key, NULL, &(struct findings){absent->at, 1});
        user_messages_notice(job_query->steps[0].key, true);
    }
    job_query_judge(job_query);
    for (struct queried_step *step = job_query->steps; step < job_query->steps + job_query->count;
         step++) {
        steps_keep_unshown(&step->reports.at[0].step, &step->findings);
        if (step->reports.at[0].step.unheard) /* the teller finds another way */
            findings_free(&step->findings);
        array_each (finding, &step->findings)
            steps_mark_shown(step->key, &step->reports.at[0].step, finding->code);
    }
    db_commit();
    job_query_collect(job_query, out);
}

void serve_pending_messages(struct request *request)
{
    const char *allocation = json_text(request->body, "allocation");
    struct node_lookup around = node_table_lookup();
    CLEANUP(job_query_free) struct job_query job_query = {0};
    CLEANUP(missing_nodes_free) struct missing_nodes absence = {0};
    auto_findings struct findings found = {0}, absent = {0};
    if (!job_query_begin(request, text_or(json_text(request->body, "job"), "?"), &job_query))
        return;
    if (!allocation)
        job_query_load(&job_query);
    if (json_text(request->body, "nested")) {
        blocked_steps_serve(request, &job_query);
        return;
    }
    missing_nodes_from_json(
        &absence, request->body,
        job_query.count == 1 ? step_reports_nodelist(&job_query.steps[0].reports) : NULL);
    /* Nodes that have not answered srun are not waited for. */
    if (!allocation &&
        (job_query.count ? !absence.ranks.count && job_query_wait(request, &job_query, true)
                         : request_wait(request, TOPIC_JOBS, UNKNOWN_WAIT)))
        return;

    missing_nodes_explain(&absence, &around, job_query.count ? &absent : &found);
    allocation_explain(allocation, &around, &found);
    findings_redact(&found, request->uid);
    if (!config_speaks_to(hub_config(), request->uid, json_text(request->body, "partition")))
        findings_free(&found);
    if (job_query.count)
        take_untold(&job_query, &absent, &found);
    json_object *reply = json_object_new_object();
    json_set_findings(reply, &found);
    request_answer(request, reply);
}
