/* Why a job failed. Only its owner and admins may ask. */
#include <microhttpd.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/user.h"
#include "hub.h"
#include "job/name.h"

#define MAX_STEPS 32
/* Nodes put off a healthy step's news, and a failed one's is a moment behind srun. */
#define LEAST_WAIT 150
#define UNKNOWN_WAIT (3 * SECOND / 2)
#define UNKNOWN_WAIT_IN_SRUN (SECOND / 2)
#define NEWS_WAIT (6 * SECOND / 5)

struct inquiry {
    struct job_name name;
    int64_t uid, total;
    size_t count;
    int64_t keys[MAX_STEPS];
    struct parts steps[MAX_STEPS];
};

static void inquiry_free(struct inquiry *inquiry)
{
    for (size_t i = 0; i < inquiry->count; i++)
        parts_free(&inquiry->steps[i]);
}

/* A job can claim to be of any array, so an array is its first job's owner's. */
static int64_t find_owner(struct store *store, const struct job_name *name, uid_t caller)
{
    return store_number(store, -1,
                        "SELECT coalesce((SELECT uid FROM step WHERE job = ?1),"
                        " (SELECT uid FROM step WHERE array_job = ?1 AND array_job != 0"
                        "  ORDER BY uid = ?2 DESC))",
                        NUMBER(name->job), NUMBER(caller));
}

/* Of a job with very many steps: those that went wrong, and then the latest. */
static void load_steps(struct hub *hub, struct inquiry *inquiry)
{
    const struct job_name *name = &inquiry->name;
    store_each (
        row, &hub->store,
        "SELECT key, total FROM (SELECT key, started, count(*) OVER () AS total FROM step"
        "  WHERE uid = ?1 AND (?4 < 0 OR id = ?4) AND (?3 < 0 OR array_task = ?3) AND key IN"
        "   (SELECT key FROM step WHERE job = ?2 UNION"
        "    SELECT key FROM step WHERE array_job = ?2 AND array_job != 0 AND (?3 >= 0 OR ?4 < 0))"
        "  ORDER BY troubled DESC, started DESC LIMIT ?5) ORDER BY started",
        NUMBER(inquiry->uid), NUMBER(name->job), NUMBER(name->task), NUMBER(name->step),
        NUMBER(MAX_STEPS)) {
        inquiry->total = row_number(row, 1);
        inquiry->keys[inquiry->count] = row_number(row, 0);
        jobs_load(hub, row_number(row, 0), &inquiry->steps[inquiry->count]);
        inquiry->count += inquiry->steps[inquiry->count].count > 0;
    }
}

/* True if the request waits for parts that are on their way. */
static bool wait_for_news(struct request *request, const struct inquiry *inquiry, bool in_srun)
{
    bool stale = false;
    for (size_t i = 0; i < inquiry->count; i++) {
        const struct parts *parts = &inquiry->steps[i];
        if (verdict_has_ended(parts) || (!in_srun && !verdict_is_changing(parts)))
            continue;
        stale = true;
        if (!request->mark)
            jobs_flush(request->hub, parts);
    }
    request->mark |= stale;
    return stale && request_wait(request, TOPIC_JOBS, NEWS_WAIT);
}

static bool is_known(const struct findings *known, const struct finding *finding)
{
    array_each (other, known)
        if (finding_alike(other, finding) && text_equal(other->summary, finding->summary))
            return true;
    return false;
}

static void describe(const struct parts *parts, const struct findings *found, json_object *object)
{
    const struct step *step = &parts->at[0].step;
    auto_names struct names ruled_out = {0};
    json_set_text(object, "id", step_name(step).text);
    json_set_number(object, "restart", step->restart);
    json_set_text(object, "program", step->program);
    json_set_text(object, "state", verdict_state(parts));
    json_set_text(object, "nodes", parts_nodelist(parts));
    json_set_number(object, "tasks", step->task_count);
    json_set_number(object, "started", step->started);
    verdict_ruled_out(parts, found, &ruled_out);
    json_object *list = json_set_list(object, "ruled_out");
    array_each (sentence, &ruled_out)
        json_append(list, json_object_new_string(*sentence));
}

static void mark_told(struct hub *hub, int64_t key, const struct step *step,
                      const struct findings *findings)
{
    if (!findings->count)
        return;
    store_begin(&hub->store, false);
    array_each (finding, findings)
        jobs_mark_told(hub, key, step, finding->code);
    record_commit(hub);
}

static void answer(struct request *request, const struct inquiry *inquiry, bool untold)
{
    auto_findings struct findings all = {0};
    json_object *reply = json_object_new_object();
    json_set_text(reply, "job", job_name_text(&inquiry->name).text);
    json_set_text(reply, "user", user_name((uid_t)inquiry->uid).text);
    json_set_number(reply, "step_count", inquiry->total);
    json_object *steps = json_set_list(reply, "steps");
    for (size_t i = 0; i < inquiry->count; i++) {
        const struct parts *parts = &inquiry->steps[i];
        auto_findings struct findings found = {0};
        jobs_verdict(request->hub, parts, &found);
        describe(parts, &found, json_append_object(steps));
        if (untold) {
            jobs_keep_untold(request->hub, &parts->at[0].step, &found);
            mark_told(request->hub, inquiry->keys[i], &parts->at[0].step, &found);
        }
        array_each (finding, &found)
            if (!is_known(&all, finding))
                finding_note(findings_copy(&all, finding), "step",
                             step_name(&parts->at[0].step).text);
    }
    findings_sort(&all);
    findings_redact(&all, request);
    json_set_findings(reply, &all);
    request_answer(request, reply);
}

static void refuse_unknown(struct request *request, const char *job)
{
    if (job)
        request_refuse(request, MHD_HTTP_NOT_FOUND,
                       "nothing is known of job %s: it has not started, ran with Rollcall off, or "
                       "is older than %s",
                       job, text_duration(request->hub->service.config.keep).text);
    else
        request_refuse(request, MHD_HTTP_NOT_FOUND, "no job of %s is known",
                       user_name(request->uid).text);
}

void serve_why(struct request *request)
{
    struct hub *hub = request->hub;
    const char *job = request_argument(request, "job");
    bool untold = request_argument(request, "untold");
    CLEANUP(inquiry_free) struct inquiry inquiry = {.name = {0, -1, -1}};
    if (job && job_name_parse(&inquiry.name, job) < 0) {
        request_refuse(request, MHD_HTTP_BAD_REQUEST,
                       "\"%.80s\" is not a job, such as 123, 123.0, 123.batch, 123_4 or 123+1",
                       job);
        return;
    }
    if (!untold && request_wait(request, TOPIC_OWN, LEAST_WAIT))
        return;
    if (!job)
        inquiry.name.job =
            store_number(&hub->store, 0, "SELECT job FROM step WHERE uid = ? ORDER BY started DESC",
                         NUMBER(request->uid));
    inquiry.uid = find_owner(&hub->store, &inquiry.name, request->uid);
    if (inquiry.uid >= 0 && inquiry.uid != request->uid && !request_is_admin(request)) {
        request_refuse(request, MHD_HTTP_FORBIDDEN,
                       "only its owner and admins may ask about job %s",
                       job_name_text(&inquiry.name).text);
        return;
    }
    load_steps(hub, &inquiry);
    if (!inquiry.count) {
        if (!request_wait(request, TOPIC_JOBS, untold ? UNKNOWN_WAIT_IN_SRUN : UNKNOWN_WAIT))
            refuse_unknown(request, job);
    } else if (!wait_for_news(request, &inquiry, untold)) {
        answer(request, &inquiry, untold);
    }
}
