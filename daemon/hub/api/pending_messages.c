/* POST /v1/untold: srun and salloc fetch what the job's output has not shown. The answer counts as
 * shown. What the caller reports is stored with its own step, and is never a reason to drain. */
#include "hub/api/routes.h"
#include "hub/cluster/node_table.h"
#include "hub/core/privacy.h"
#include "hub/core/service.h"
#include "hub/db/db.h"
#include "hub/db/steps.h"
#include "hub/drain/salloc_notices.h"
#include "hub/http/request.h"
#include "hub/jobs/blocked_steps.h"
#include "hub/jobs/job_query.h"
#include "hub/jobs/step_performance.h"
#include "hub/jobs/user_messages.h"
#include "job/check_in.h"

#define UNKNOWN_WAIT (SECOND / 2)

static void take_pending(struct job_query *query, const struct findings *absent,
                         struct findings *out)
{
    db_begin(false);
    if (absent->count && query->count == 1) {
        db_step_set_notes(query->steps[0].key, NULL, &(struct findings){absent->at, 1});
        user_messages_notice(query->steps[0].key, true);
    }
    job_query_judge(query);
    job_query_each (step, query)
        user_messages_take(step);
    db_commit();
    job_query_collect(query, out);
}

void serve_pending_messages(struct request *request)
{
    DECODED(untold_request, asked, request->body);
    const char *allocation = asked.allocation;
    struct node_lookup lookup = node_table_lookup();
    CLEANUP(job_query_free) struct job_query query = {0};
    CLEANUP(missing_nodes_free) struct missing_nodes missing = {0};
    SCOPED(untold_reply, reply);
    auto_findings struct findings absent = {0};
    if (!job_query_begin(request, text_or(asked.job, "?"), &query))
        return;
    if (!allocation)
        job_query_load(&query);
    if (asked.nested) {
        blocked_steps_serve(request, &asked, &query);
        return;
    }
    missing_nodes_from_request(
        &missing, &asked, query.count == 1 ? step_reports_nodelist(&query.steps[0].reports) : NULL);
    /* Nodes that have not answered srun are not waited for. */
    if (!allocation && (query.count ? !missing.ranks.count && job_query_wait(request, &query, true)
                                    : request_wait(request, TOPIC_JOBS, UNKNOWN_WAIT)))
        return;

    missing_nodes_explain(&missing, &lookup, query.count ? &absent : &reply.findings);
    allocation_explain(allocation, &lookup, &reply.findings);
    findings_redact(&reply.findings, request->uid);
    if (!config_speaks_to(hub_config(), request->uid, asked.partition))
        findings_free(&reply.findings);
    else if (allocation)
        salloc_notices_register(query.name.job, request->uid);
    if (query.count)
        take_pending(&query, &absent, &reply.findings);
    if (asked.report && query.count)
        reply.performance = step_performance(&query, &query.steps[query.count - 1]);
    request_answer(request, codec_encode(&untold_reply_schema, &reply));
}
