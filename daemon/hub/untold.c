/* What srun and salloc ask on their user's behalf: what the job's output has not shown yet. The
 * answer counts as told. What the caller claims is stored with the caller's own step, and is never
 * a reason to drain. */
#include "blocked_steps.h"
#include "hub.h"
#include "job/check_in.h"

#define UNKNOWN_WAIT (SECOND / 2)

static void take_untold(struct hub *hub, struct inquiry *inquiry, const struct findings *absent,
                        struct findings *out)
{
    store_begin(&hub->store, false);
    if (absent->count && inquiry->count == 1) {
        jobs_note(hub, inquiry->steps[0].key, NULL, &(struct findings){absent->at, 1});
        teller_notice(hub, inquiry->steps[0].key, true);
    }
    inquiry_judge(hub, inquiry);
    for (struct inquired *step = inquiry->steps; step < inquiry->steps + inquiry->count; step++) {
        jobs_keep_untold(hub, &step->reports.at[0].step, &step->findings);
        if (step->reports.at[0].step.unheard) /* the teller finds another way */
            findings_free(&step->findings);
        array_each (finding, &step->findings)
            jobs_mark_told(hub, step->key, &step->reports.at[0].step, finding->code);
    }
    record_commit(hub);
    inquiry_collect(inquiry, out);
}

void serve_untold(struct request *request)
{
    struct hub *hub = request->hub;
    const char *allocation = json_text(request->body, "allocation");
    struct node_lookup around = roster_surroundings(hub);
    CLEANUP(inquiry_free) struct inquiry inquiry = {0};
    CLEANUP(missing_nodes_free) struct missing_nodes absence = {0};
    auto_findings struct findings found = {0}, absent = {0};
    if (!inquiry_begin(request, text_or(json_text(request->body, "job"), "?"), &inquiry))
        return;
    if (!allocation)
        inquiry_load(hub, &inquiry);
    if (json_text(request->body, "nested")) {
        blocked_steps_serve(request, &inquiry);
        return;
    }
    missing_nodes_from_json(&absence, request->body,
                            inquiry.count == 1 ? step_reports_nodelist(&inquiry.steps[0].reports)
                                               : NULL);
    /* Nodes that have not answered srun are not waited for. */
    if (!allocation &&
        (inquiry.count ? !absence.ranks.count && inquiry_wait(request, &inquiry, true)
                       : request_wait(request, TOPIC_JOBS, UNKNOWN_WAIT)))
        return;

    missing_nodes_explain(&absence, &around, inquiry.count ? &absent : &found);
    allocation_explain(allocation, &around, &found);
    findings_redact(&found, hub, request->uid);
    if (!config_speaks_to(&hub->service.config, request->uid,
                          json_text(request->body, "partition")))
        findings_free(&found);
    if (inquiry.count)
        take_untold(hub, &inquiry, &absent, &found);
    json_object *reply = json_object_new_object();
    json_set_findings(reply, &found);
    request_answer(request, reply);
}
