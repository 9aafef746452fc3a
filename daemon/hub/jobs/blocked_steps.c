#include "hub/jobs/blocked_steps.h"

#include "hub/core/service.h"
#include "hub/db/db.h"
#include "hub/db/steps.h"
#include "hub/http/request.h"
#include "hub/jobs/user_messages.h"
#include "launch/blocked.h"

/* An empty `news` withdraws what this srun has reported. */
static void store(int64_t key, const char *srun, const struct findings *news)
{
    auto_findings struct findings notes = {0};
    db_step_load_notes(key, &notes);
    if (!blocked_is_replaced(findings_find(&notes, BLOCKED_CODE), srun, news->at))
        return;
    db_begin(false);
    db_step_set_notes(key, BLOCKED_CODE, news);
    user_messages_notice(key, findings_reach(news, SEVERITY_FAIL));
    db_commit();
}

void blocked_steps_serve(struct request *request, const struct job_query *parent)
{
    json_object *body = request->body;
    const char *state = json_text(body, "nested"), *srun = text_or(json_text(body, "srun"), "?");
    bool deadlock = text_equal(state, "blocked");
    auto_findings struct findings news = {0};
    if (deadlock || text_equal(state, "waiting"))
        blocked_explain(srun, json_text(body, "resource"), text_or(json_text(body, "holder"), "?"),
                        deadlock, &news);
    if (parent->count == 1)
        store(parent->steps[0].key, srun, &news);
    /* srun prints the finding itself only if no node has reported its parent. */
    if (parent->count == 1 || !deadlock ||
        !config_speaks_to(hub_config(), request->uid, json_text(body, "partition")))
        findings_free(&news);
    json_object *reply = json_object_new_object();
    json_set_findings(reply, &news);
    request_answer(request, reply);
}
