/* Keeps a nested srun's report as a note of its parent step. */
#include "hub/jobs/blocked_steps.h"

#include "hub/core/service.h"
#include "hub/db/db.h"
#include "hub/db/steps.h"
#include "hub/http/request.h"
#include "hub/jobs/user_messages.h"
#include "launch/blocked.h"

/* An empty `found` withdraws what this srun has reported. */
static void store(int64_t key, const char *srun, const struct findings *found)
{
    auto_findings struct findings notes = {0};
    db_step_load_notes(key, &notes);
    if (!blocked_is_replaced(findings_find(&notes, BLOCKED_CODE), srun, found->at))
        return;
    db_begin(false);
    db_step_set_notes(key, BLOCKED_CODE, found);
    user_messages_notice(key, findings_reach(found, SEVERITY_FAIL));
    db_commit();
}

void blocked_steps_serve(struct request *request, const struct untold_request *asked,
                         const struct job_query *parent)
{
    const char *state = asked->nested, *srun = text_or(asked->srun, "?");
    bool deadlock = text_equal(state, "blocked");
    auto_findings struct findings found = {0};
    if (deadlock || text_equal(state, "waiting"))
        blocked_explain(srun, asked->resource, text_or(asked->holder, "?"), deadlock, &found);
    if (parent->count == 1)
        store(parent->steps[0].key, srun, &found);
    /* srun prints the finding itself only if no node has reported its parent. */
    if (parent->count == 1 || !deadlock ||
        !config_speaks_to(hub_config(), request->uid, asked->partition))
        findings_free(&found);
    request_answer(request,
                   codec_encode(&untold_reply_schema, &(struct untold_reply){.findings = found}));
}
