#include "blocked_steps.h"

#include "launch/blocked.h"

/* An empty `news` withdraws what this srun has reported. */
static void store(struct hub *hub, int64_t key, const char *srun, const struct findings *news)
{
    auto_findings struct findings notes = {0};
    jobs_load_notes(hub, key, &notes);
    if (!blocked_is_replaced(findings_find(&notes, BLOCKED_CODE), srun, news->at))
        return;
    store_begin(&hub->store, false);
    jobs_note(hub, key, BLOCKED_CODE, news);
    teller_notice(hub, key, findings_reach(news, SEVERITY_FAIL));
    record_commit(hub);
}

void blocked_steps_serve(struct request *request, const struct inquiry *parent)
{
    struct hub *hub = request->hub;
    json_object *body = request->body;
    const char *state = json_text(body, "nested"), *srun = text_or(json_text(body, "srun"), "?");
    bool deadlock = text_equal(state, "blocked");
    auto_findings struct findings news = {0};
    if (deadlock || text_equal(state, "waiting"))
        blocked_explain(srun, json_text(body, "resource"), text_or(json_text(body, "holder"), "?"),
                        deadlock, &news);
    if (parent->count == 1)
        store(hub, parent->steps[0].key, srun, &news);
    /* srun prints the finding itself only if no node has reported its parent. */
    if (parent->count == 1 || !deadlock ||
        !config_speaks_to(&hub->service.config, request->uid, json_text(body, "partition")))
        findings_free(&news);
    json_object *reply = json_object_new_object();
    json_set_findings(reply, &news);
    request_answer(request, reply);
}
