/* All the steps of a job, and their findings together. */
#include <microhttpd.h>

#include "base/user.h"
#include "hub.h"

/* A script that ends this soon after a failed step has most likely ended because of it. */
#define KNOCK_ON (5 * SECOND)
/* Nodes put off a healthy step's news, and a failed one's is a moment behind srun. */
#define NEWS_WAIT (6 * SECOND / 5)
#define UNKNOWN_WAIT (3 * SECOND / 2)

void inquiry_free(struct inquiry *inquiry)
{
    for (size_t i = 0; i < inquiry->count; i++) {
        parts_free(&inquiry->steps[i].parts);
        findings_free(&inquiry->steps[i].findings);
    }
}

/* srun knows a heterogeneous step by the id of whichever component it launched first. */
static int64_t find_leader(struct hub *hub, const struct job_name *name)
{
    return store_number(&hub->store, name->job,
                        "SELECT step.job FROM component JOIN step ON key = component.step"
                        " WHERE component.job = ?1 AND (?2 < 0 OR id = ?2) AND NOT EXISTS"
                        "  (SELECT 1 FROM step WHERE job = ?1 AND (?2 < 0 OR id = ?2))",
                        NUMBER(name->job), NUMBER(name->step));
}

/* A job can claim to be of any array, so an array is its first job's owner's. */
static int64_t find_owner(struct hub *hub, const struct job_name *name, uid_t caller)
{
    return store_number(&hub->store, -1,
                        "SELECT coalesce((SELECT uid FROM step WHERE job = ?1),"
                        " (SELECT uid FROM step WHERE array_job = ?1 AND array_job != 0"
                        "  ORDER BY uid = ?2 DESC))",
                        NUMBER(name->job), NUMBER(caller));
}

/* Of a job with very many steps: those that went wrong, and then the latest. */
void inquiry_load(struct hub *hub, struct inquiry *inquiry)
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
        NUMBER(MAX_STEPS_SHOWN)) {
        inquiry->total = row_number(row, 1);
        struct inquired *step = &inquiry->steps[inquiry->count];
        step->key = row_number(row, 0);
        jobs_load(hub, step->key, &step->parts);
        inquiry->count += step->parts.count > 0;
    }
}

/* A script passes on the status of its last command, and its check finds again what a step's did.
 */
static void drop_echoes(struct inquired *script, const struct inquired *step)
{
    const struct part *own = &script->parts.at[0];
    int64_t ended = own->tasks.count ? own->tasks.at[0].ended : 0,
            step_ended = parts_ended(&step->parts);
    if (step_job(&step->parts.at[0].step) != own->step.job ||
        step->parts.at[0].step.restart != own->step.restart)
        return;
    array_each (finding, &step->findings) {
        if (text_after(finding->code, "launch.") && finding->severity == SEVERITY_FAIL)
            findings_drop(&script->findings, finding->code);
        if (finding->severity == SEVERITY_FAIL && (!step_ended || ended - step_ended < KNOCK_ON)) {
            findings_drop(&script->findings, "crash.signal");
            findings_drop(&script->findings, "crash.exit");
        }
    }
}

void inquiry_judge(struct hub *hub, struct inquiry *inquiry)
{
    struct inquired *end = inquiry->steps + inquiry->count;
    for (struct inquired *step = inquiry->steps; step < end; step++)
        jobs_verdict(hub, step->key, &step->parts, &step->findings);
    for (struct inquired *script = inquiry->steps; script < end; script++)
        for (struct inquired *step = inquiry->steps; step < end; step++)
            if (!step_has_ranks(&script->parts.at[0].step) &&
                step_has_ranks(&step->parts.at[0].step))
                drop_echoes(script, step);
}

static bool is_known(const struct findings *known, const struct finding *finding)
{
    array_each (other, known)
        if (finding_alike(other, finding) && text_equal(other->summary, finding->summary))
            return true;
    return false;
}

void inquiry_collect(const struct inquiry *inquiry, struct findings *out)
{
    for (const struct inquired *step = inquiry->steps; step < inquiry->steps + inquiry->count;
         step++)
        array_each (finding, &step->findings)
            if (!is_known(out, finding))
                finding_note(findings_copy(out, finding), "step",
                             step_name(&step->parts.at[0].step).text);
    findings_sort(out);
}

bool inquiry_wait(struct request *request, const struct inquiry *inquiry, bool over)
{
    bool stale = false;
    int64_t nodes = 0;
    for (size_t i = 0; i < inquiry->count; i++) {
        const struct parts *parts = &inquiry->steps[i].parts;
        if (verdict_has_ended(parts) || verdict_starts_nowhere(parts) ||
            (!over && !verdict_is_changing(parts)))
            continue;
        stale = true;
        nodes += parts->at[0].step.node_count;
        if (!request->mark)
            jobs_flush(request->hub, parts);
    }
    request->mark |= stale;
    /* Thousands of reports take a while, which srun does not have. */
    int64_t more = over ? 0 : min64(nodes / 4, HUB_DEADLINE / 2);
    return stale && request_wait(request, TOPIC_JOBS, NEWS_WAIT + more);
}

bool inquiry_begin(struct request *request, const char *job, struct inquiry *inquiry)
{
    struct hub *hub = request->hub;
    inquiry->name = (struct job_name){0, -1, -1};
    if (job && job_name_parse(&inquiry->name, job) < 0) {
        request_refuse(request, MHD_HTTP_BAD_REQUEST,
                       "\"%.80s\" is not a job, such as 123, 123.0, 123.batch, 123_4 or 123+1",
                       job);
        return false;
    }
    if (!job)
        inquiry->name.job =
            store_number(&hub->store, 0, "SELECT job FROM step WHERE uid = ? ORDER BY started DESC",
                         NUMBER(request->uid));
    inquiry->name.job = find_leader(hub, &inquiry->name);
    inquiry->uid = find_owner(hub, &inquiry->name, request->uid);
    if (inquiry->uid < 0 || inquiry->uid == request->uid || is_admin(hub, request->uid))
        return true;
    if (access_hides(request, "jobs")) { /* even that there is such a job */
        inquiry->uid = -1;
        return true;
    }
    request_refuse(request, MHD_HTTP_FORBIDDEN,
                   "only its owner, %s, and admins may ask about job %s",
                   user_name((uid_t)inquiry->uid).text, job_name_text(&inquiry->name).text);
    return false;
}

static void refuse_unknown(struct request *request, const char *job)
{
    if (job)
        request_refuse(request, MHD_HTTP_NOT_FOUND,
                       "nothing is known of job %s: it has not started, ran with Rollcall off, or "
                       "is older than %s%s",
                       job, text_duration(request->hub->service.config.keep).text,
                       access_hides(request, "jobs") ? "; or it is another user's" : "");
    else
        request_refuse(request, MHD_HTTP_NOT_FOUND, "no job of %s is known",
                       user_name(request->uid).text);
}

bool inquiry_open(struct request *request, const char *job, struct inquiry *inquiry)
{
    if (!inquiry_begin(request, job, inquiry))
        return false;
    inquiry_load(request->hub, inquiry);
    if (!inquiry->count && !request_wait(request, TOPIC_JOBS, UNKNOWN_WAIT))
        refuse_unknown(request, job);
    return inquiry->count && !inquiry_wait(request, inquiry, false);
}

json_object *inquiry_order(const struct inquiry *inquiry, const char *type, struct names *nodes)
{
    auto_names struct names all = {0};
    json_object *order = json_object_new_object(), *steps = json_set_list(order, "steps");
    json_set_text(order, "type", type);
    for (const struct inquired *step = inquiry->steps; step < inquiry->steps + inquiry->count;
         step++) {
        int64_t job = 0;
        if (verdict_has_ended(&step->parts))
            continue;
        if (step_has_ranks(&step->parts.at[0].step))
            hostlist_expand(&all, text_or(parts_nodelist(&step->parts), ""));
        array_each (part, &step->parts) {
            names_add(&all, part->node);
            json_object *item = part->step.job == job ? NULL : json_append_object(steps);
            job = part->step.job; /* it differs between the components of a heterogeneous step */
            json_set_number(item, "job", job);
            json_set_number(item, "restart", part->step.restart);
            json_set_number(item, "step", part->step.id);
        }
    }
    auto_free char *each_once = hostlist_fold(&all);
    hostlist_expand(nodes, text_or(each_once, ""));
    return order;
}
