/* All the steps of a job, and their findings together. */
#include <microhttpd.h>

#include "base/user.h"
#include "hub.h"

/* A script that ends this soon after a failed step has most likely ended because of it. */
#define KNOCK_ON (5 * SECOND)
/* Nodes put off a healthy step's news, and a failed one's is a moment behind srun. */
#define NEWS_WAIT (6 * SECOND / 5)
#define UNKNOWN_WAIT (3 * SECOND / 2)
/* For slurmctld to say which job has an id. Without its answer the latest stored job is taken. */
#define SLURM_WAIT (3 * SECOND / 2)
/* `watch` and the web page ask again and again, and make do with an answer of this age. */
#define POLLED_MAX_AGE (10 * SECOND)

void inquiry_free(struct inquiry *inquiry)
{
    for (size_t i = 0; i < inquiry->count; i++) {
        step_reports_free(&inquiry->steps[i].reports);
        findings_free(&inquiry->steps[i].findings);
    }
}

/* Of a job with very many steps: those that went wrong, and then the latest. The plus sign
 * keeps SQLite from searching all of the owner's steps. */
void inquiry_load(struct hub *hub, struct inquiry *inquiry)
{
    const struct job_name *name = &inquiry->name;
    store_each (
        row, &hub->store,
        "SELECT key, total FROM (SELECT key, started, count(*) OVER () AS total FROM step"
        "  WHERE +uid = ?1 AND (?4 < 0 OR id = ?4) AND (?3 < 0 OR array_task = ?3) AND"
        "  (generation = ?6 OR (submitted = ?7 AND ?7 != 0) OR"
        "   (array_job = ?8 AND ?8 != 0 AND submitted = 0 AND started >= ?7 - ?9))"
        "  AND key IN"
        "   (SELECT key FROM step WHERE job = ?2 UNION"
        "    SELECT key FROM step WHERE array_job = ?2 AND array_job != 0 AND (?3 >= 0 OR ?4 < 0))"
        "  ORDER BY troubled DESC, started DESC LIMIT ?5) ORDER BY started",
        NUMBER(inquiry->uid), NUMBER(name->job), NUMBER(name->task), NUMBER(name->step),
        NUMBER(MAX_STEPS_SHOWN), NUMBER(inquiry->generation), NUMBER(inquiry->submitted),
        NUMBER(inquiry->array_job), NUMBER(SUBMIT_SKEW)) {
        inquiry->total = row_number(row, 1);
        struct inquired *step = &inquiry->steps[inquiry->count];
        step->key = row_number(row, 0);
        jobs_load(hub, step->key, &step->reports);
        inquiry->count += step->reports.count > 0;
    }
}

/* A script passes on the status of its last command, and its check finds again what a step's did.
 */
static void drop_echoes(struct inquired *script, const struct inquired *step)
{
    const struct step_report *own = &script->reports.at[0];
    int64_t ended = own->tasks.count ? own->tasks.at[0].ended : 0,
            step_ended = step_reports_ended(&step->reports);
    if (step_job(&step->reports.at[0].step) != own->step.job ||
        step->reports.at[0].step.restart != own->step.restart ||
        step->reports.at[0].step.generation != own->step.generation)
        return;
    array_each (finding, &step->findings) {
        if (text_after(finding->code, "launch.") && finding->severity == SEVERITY_FAIL)
            findings_drop(&script->findings, finding->code);
        if (finding->severity == SEVERITY_FAIL && (!step_ended || ended - step_ended < KNOCK_ON)) {
            findings_drop(&script->findings, CODE_CRASH_SIGNAL);
            findings_drop(&script->findings, CODE_CRASH_EXIT);
        }
    }
}

void inquiry_judge(struct hub *hub, struct inquiry *inquiry)
{
    struct inquired *end = inquiry->steps + inquiry->count;
    for (struct inquired *step = inquiry->steps; step < end; step++)
        jobs_verdict(hub, step->key, &step->reports, &step->findings);
    for (struct inquired *script = inquiry->steps; script < end; script++)
        for (struct inquired *step = inquiry->steps; step < end; step++)
            if (!step_has_ranks(&script->reports.at[0].step) &&
                step_has_ranks(&step->reports.at[0].step))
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
                finding_set_text(findings_copy(out, finding), "step",
                                 step_name(&step->reports.at[0].step).text);
    findings_sort(out);
}

bool inquiry_wait(struct request *request, const struct inquiry *inquiry, bool over)
{
    bool stale = false;
    int64_t nodes = 0;
    for (size_t i = 0; i < inquiry->count; i++) {
        const struct step_reports *reports = &inquiry->steps[i].reports;
        if (verdict_has_ended(reports) || verdict_starts_nowhere(reports) ||
            (!over && !verdict_is_changing(reports)))
            continue;
        stale = true;
        nodes += reports->at[0].step.node_count;
        if (!request->mark)
            jobs_flush(request->hub, reports);
    }
    request->mark |= stale;
    /* Thousands of reports take a while, which srun does not have. */
    int64_t more = over ? 0 : min64(nodes / 4, HUB_DEADLINE / 2);
    return stale && request_wait(request, TOPIC_JOBS, NEWS_WAIT + more);
}

static void select_run(struct inquiry *inquiry, const struct job_identity *run)
{
    inquiry->name.job = run->uid < 0 ? inquiry->name.job : run->job;
    inquiry->uid = run->uid;
    inquiry->generation = run->generation;
}

void inquiry_begin_latest(struct hub *hub, int64_t job, struct inquiry *inquiry)
{
    inquiry->name = (struct job_name){job, -1, -1};
    struct job_identity run = identity_latest_with_id(&hub->store, job);
    select_run(inquiry, &run);
}

static bool is_superseded(struct hub *hub, const struct job_identity *stored,
                          const struct slurm_job *current)
{
    int64_t offset = 0;
    if (stored->uid < 0 || current->uid < 0)
        return false;
    if (current->never_ran)
        return true;
    store_each (row, &hub->store, "SELECT node FROM part WHERE step = ? LIMIT 1",
                NUMBER(stored->step_key)) {
        const struct node *node = cluster_find(&hub->cluster, row_text(row, 0));
        offset = node ? contact_of(node)->clock_offsets[0] : 0;
    }
    return identity_is_superseded(stored, current->uid, current->submitted, offset);
}

/* Replaces `found` if Slurm has given the id to another job. False while Slurm has yet to answer.
 */
static bool check_with_slurm(const struct request *request, const struct job_name *name,
                             struct job_identity *found)
{
    struct hub *hub = request->hub;
    bool polls = request->via_web_token || request->route->serve == serve_watch;
    if (found->uid < 0)
        return true;
    const struct slurm_job *current =
        job_lookup_get(hub, name->job, request->arrived - (polls ? POLLED_MAX_AGE : 0));
    if (polls && current && is_superseded(hub, found, current))
        current = job_lookup_get(hub, name->job, request->arrived);
    if (!current)
        return hub->drainer.no_slurm; /* then nobody waits for it */
    if (is_superseded(hub, found, current))
        *found = identity_find(&hub->store, name, current->uid, 0);
    if (is_superseded(hub, found, current))
        *found = (struct job_identity){.uid = -1};
    return true;
}

/* False if it has refused the request. */
static bool find_job(struct request *request, const char *job, struct job_name *name,
                     struct job_identity *found)
{
    struct store *store = &request->hub->store;
    *name = (struct job_name){0, -1, -1};
    if (job && job_name_parse(name, job) < 0) {
        request_refuse(request, MHD_HTTP_BAD_REQUEST,
                       "\"%.80s\" is not a job, such as 123, 123.0, 123.batch, 123_4 or 123+1",
                       job);
        return false;
    }
    *found =
        job ? identity_find(store, name, request->uid, json_number(request->body, "submitted", 0))
            : identity_latest_of_user(store, request->uid);
    return true;
}

static bool may_see(const struct request *request, int64_t owner)
{
    return owner < 0 || owner == request->uid || is_admin(request->hub, request->uid);
}

/* False if it has refused the request. */
static bool check_access(struct request *request, struct inquiry *inquiry)
{
    if (may_see(request, inquiry->uid))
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

bool inquiry_begin(struct request *request, const char *job, struct inquiry *inquiry)
{
    struct job_identity found;
    if (!find_job(request, job, &inquiry->name, &found))
        return false;
    /* srun asks after each failed step, so Slurm is asked only before a refusal. */
    if (!may_see(request, found.uid) && !check_with_slurm(request, &inquiry->name, &found) &&
        request_wait(request, TOPIC_JOBS, SLURM_WAIT))
        return false;
    select_run(inquiry, &found);
    return check_access(request, inquiry);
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
    struct job_identity found;
    if (!find_job(request, job, &inquiry->name, &found))
        return false;
    bool checked = !job || check_with_slurm(request, &inquiry->name, &found);
    select_run(inquiry, &found);
    inquiry->submitted = found.submitted;
    inquiry->array_job = found.array_job;
    inquiry->id_reused =
        !job && identity_latest_with_id(&request->hub->store, found.job).uid != found.uid;
    if (may_see(request, inquiry->uid))
        inquiry_load(request->hub, inquiry);
    /* The nodes and Slurm are asked at the same time. */
    if (inquiry_wait(request, inquiry, false) ||
        (!checked && request_wait(request, TOPIC_JOBS, SLURM_WAIT)) ||
        !check_access(request, inquiry))
        return false;
    if (!inquiry->count && !request_wait(request, TOPIC_JOBS, UNKNOWN_WAIT))
        refuse_unknown(request, job);
    return inquiry->count;
}

json_object *inquiry_order(const struct inquiry *inquiry, const char *type, struct names *nodes)
{
    auto_names struct names all = {0};
    json_object *order = json_object_new_object(), *steps = json_set_list(order, "steps");
    json_set_text(order, "type", type);
    for (const struct inquired *step = inquiry->steps; step < inquiry->steps + inquiry->count;
         step++) {
        int64_t job = 0;
        if (inquiry->id_reused || verdict_has_ended(&step->reports))
            continue;
        if (step_has_ranks(&step->reports.at[0].step))
            hostlist_expand(&all, text_or(step_reports_nodelist(&step->reports), ""));
        array_each (report, &step->reports) {
            names_add(&all, report->node);
            json_object *item = report->step.job == job ? NULL : json_append_object(steps);
            job = report->step.job; /* it differs between the components of a heterogeneous step */
            jobs_address(item, &report->step);
        }
    }
    auto_free char *each_once = hostlist_fold(&all);
    hostlist_expand(nodes, text_or(each_once, ""));
    return order;
}
