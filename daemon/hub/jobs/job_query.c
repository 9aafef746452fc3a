/* All the steps of a job, and their findings together. */
#include "hub/jobs/job_query.h"

#include "base/alloc.h"
#include "base/user.h"
#include "hub/cluster/node_query.h"
#include "hub/cluster/node_session.h"
#include "hub/cluster/node_table.h"
#include "hub/core/privacy.h"
#include "hub/core/service.h"
#include "hub/db/identity.h"
#include "hub/db/steps.h"
#include "hub/http/request.h"
#include "hub/jobs/steps.h"
#include "hub/slurm/job_lookup.h"
#include "hub/slurm/view.h"

/* A script that ends this soon after a failed step has most likely ended because of it. */
#define CAUSED_WITHIN (5 * SECOND)
/* Nodes delay a healthy step's report, and a failed one's arrives just after srun asks. */
#define REPORT_WAIT (6 * SECOND / 5)
#define UNKNOWN_WAIT (3 * SECOND / 2)
/* For slurmctld to say which job has an id. Without its answer the latest stored job is taken. */
#define SLURM_WAIT (3 * SECOND / 2)
/* `watch` and the web page poll, and accept an answer of this age. */
#define POLLED_MAX_AGE (10 * SECOND)

void job_query_free(struct job_query *query)
{
    job_query_each (step, query) {
        step_reports_free(&step->reports);
        findings_free(&step->findings);
    }
}

bool job_query_is_array(const struct job_query *query)
{
    return query->array_job == query->name.job && query->name.task < 0 && query->name.step < 0;
}

struct step_filter job_query_filter(const struct job_query *query)
{
    return (struct step_filter){query->name, query->uid, query->generation, query->submitted,
                                query->array_job};
}

void job_query_load_steps(struct job_query *query, const int64_t *keys, size_t count)
{
    job_query_free(query);
    query->count = 0;
    for (size_t i = 0; i < count; i++) {
        struct queried_step *step = &query->steps[query->count];
        *step = (struct queried_step){keys[i]};
        steps_load(step->key, &step->reports);
        query->count += step->reports.count > 0;
    }
}

void job_query_load(struct job_query *query)
{
    int64_t keys[MAX_STEPS_SHOWN];
    struct step_filter filter = job_query_filter(query);
    job_query_load_steps(query, keys, db_steps_select(&filter, keys, &query->total));
}

/* A script exits with its last command's status, and its launch check repeats a step's findings. */
static void drop_repeats(struct queried_step *script, const struct queried_step *step)
{
    const struct step_report *own = &script->reports.at[0];
    int64_t ended = own->tasks.count ? own->tasks.at[0].ended : 0,
            step_ended = step_reports_ended(&step->reports);
    if (step_job(&step->reports.at[0].step) != own->step.job ||
        step->reports.at[0].step.restart != own->step.restart ||
        step->reports.at[0].step.generation != own->step.generation)
        return;
    array_each (finding, &step->findings) {
        if (code_family(finding->code) == FAMILY_LAUNCH && finding->severity == SEVERITY_FAIL)
            findings_drop(&script->findings, finding->code);
        if (finding->severity == SEVERITY_FAIL &&
            (!step_ended || ended - step_ended < CAUSED_WITHIN)) {
            findings_drop(&script->findings, CODE_CRASH_SIGNAL);
            findings_drop(&script->findings, CODE_CRASH_EXIT);
        }
    }
}

void job_query_judge(struct job_query *query)
{
    job_query_each (step, query)
        steps_verdict(step->key, &step->reports, &step->findings);
    job_query_each (script, query)
        job_query_each (step, query)
            if (!step_has_ranks(&script->reports.at[0].step) &&
                step_has_ranks(&step->reports.at[0].step))
                drop_repeats(script, step);
}

int64_t job_query_restart(const struct queried_step *step)
{
    const struct step *own = &step->reports.at[0].step;
    return own->restart + identity_count_requeues(own);
}

static int64_t finding_restart(const struct finding *finding)
{
    const struct evidence *restart = finding_evidence(finding, "restart");
    return restart ? restart->number : 0;
}

static bool is_known(const struct findings *known, const struct finding *finding, int64_t restart)
{
    array_each (other, known)
        if (finding_alike(other, finding) && text_equal(other->summary, finding->summary) &&
            finding_restart(other) == restart)
            return true;
    return false;
}

void job_query_collect(const struct job_query *query, struct findings *out)
{
    job_query_each (step, query) {
        int64_t restart = step->findings.count ? job_query_restart(step) : 0;
        array_each (finding, &step->findings) {
            if (is_known(out, finding, restart))
                continue;
            struct finding *copy = findings_copy(out, finding);
            finding_set_text(copy, "step", step_name(&step->reports.at[0].step).text);
            if (restart)
                finding_set_number(copy, "restart", restart);
        }
    }
    findings_sort(out);
}

void job_query_label(const struct job_query *query, struct findings *findings)
{
    bool requeued = false, several_tasks = false;
    job_query_each (step, query) {
        requeued |= job_query_restart(step) > 0;
        several_tasks |=
            step->reports.at[0].step.array_task != query->steps[0].reports.at[0].step.array_task;
    }
    several_tasks |= job_query_is_array(query) && query->total > (int64_t)query->count;
    array_each (finding, findings) {
        const struct evidence *step = finding_evidence(finding, "step");
        int64_t restart = finding_restart(finding);
        if (restart)
            finding_summarize(finding, "in restart %lld: %s", (long long)restart, finding->summary);
        else if (requeued)
            finding_summarize(finding, "in the first run: %s", finding->summary);
        if (several_tasks && step && step->text)
            finding_summarize(finding, "task %.*s: %s", (int)strcspn(step->text, "."), step->text,
                              finding->summary);
    }
}

bool job_query_wait(struct request *request, const struct job_query *query, bool over)
{
    bool stale = false;
    int64_t nodes = 0;
    job_query_each (step, query) {
        const struct step_reports *reports = &step->reports;
        if (verdict_has_ended(reports) || verdict_starts_nowhere(reports) ||
            (!over && !verdict_is_changing(reports)))
            continue;
        stale = true;
        nodes += reports->at[0].step.node_count;
        if (!request->mark)
            steps_flush(reports);
    }
    request->mark |= stale;
    /* Thousands of reports take longer, but srun has a deadline. */
    int64_t more = over ? 0 : min64(nodes / 4, HUB_DEADLINE / 2);
    return stale && request_wait(request, TOPIC_JOBS, REPORT_WAIT + more);
}

static void select_run(struct job_query *query, const struct job_identity *run)
{
    query->name.job = run->uid < 0 ? query->name.job : run->job;
    query->uid = run->uid;
    query->generation = run->generation;
}

void job_query_begin_latest(int64_t job, struct job_query *query)
{
    query->name = (struct job_name){job, -1, -1};
    struct job_identity run = identity_latest_with_id(job);
    select_run(query, &run);
}

static bool is_superseded(const struct job_identity *stored, const struct slurm_job *current)
{
    if (stored->uid < 0 || current->uid < 0)
        return false;
    if (current->never_ran)
        return true;
    auto_free char *name = db_step_any_node(stored->step_key);
    const struct node *node = cluster_find(node_table(), name);
    int64_t offset = node ? session_of(node)->clock_offsets[0] : 0;
    return identity_is_superseded(stored, current->uid, current->submitted, offset);
}

/* Replaces `found` if Slurm has given the id to another job. False until Slurm has answered. */
static bool check_with_slurm(const struct request *request, const struct job_name *name,
                             struct job_identity *found)
{
    bool polls = request->via_web_token || request->route->polled;
    if (found->uid < 0)
        return true;
    const struct slurm_job *current =
        job_lookup_get(name->job, request->arrived - (polls ? POLLED_MAX_AGE : 0));
    if (polls && current && is_superseded(found, current))
        current = job_lookup_get(name->job, request->arrived);
    if (!current)
        return false;
    if (is_superseded(found, current))
        *found = identity_find(name, current->uid, 0);
    if (is_superseded(found, current))
        *found = (struct job_identity){.uid = -1};
    return true;
}

/* False if it has refused the request. */
static bool find_job(struct request *request, const char *job, struct job_name *name,
                     struct job_identity *found)
{
    *name = (struct job_name){0, -1, -1};
    if (job && job_name_parse(name, job) < 0) {
        request_refuse(request, MHD_HTTP_BAD_REQUEST,
                       "\"%.80s\" is not a job, such as 123, 123.0, 123.batch, 123_4 or 123+1",
                       job);
        return false;
    }
    *found = job ? identity_find(name, request->uid, json_number(request->body, "submitted", 0))
                 : identity_latest_of_user(request->uid);
    return true;
}

static bool may_see(const struct request *request, int64_t owner)
{
    return owner < 0 || owner == request->uid || is_admin(request->uid);
}

/* False if it has refused the request. */
static bool check_access(struct request *request, struct job_query *query)
{
    if (may_see(request, query->uid))
        return true;
    if (slurm_hides(request->uid, PRIVATE_JOBS)) { /* even that there is such a job */
        query->uid = -1;
        return true;
    }
    request_refuse(request, MHD_HTTP_FORBIDDEN,
                   "only its owner, %s, and admins may ask about job %s",
                   user_name((uid_t)query->uid).text, job_name_text(&query->name).text);
    return false;
}

bool job_query_begin(struct request *request, const char *job, struct job_query *query)
{
    struct job_identity found;
    if (!find_job(request, job, &query->name, &found))
        return false;
    /* srun asks after each failed step, so Slurm is asked only before a refusal. */
    if (!may_see(request, found.uid) && !check_with_slurm(request, &query->name, &found) &&
        request_wait(request, TOPIC_JOBS, SLURM_WAIT))
        return false;
    select_run(query, &found);
    return check_access(request, query);
}

static void refuse_unknown(struct request *request, const char *job)
{
    if (job)
        request_refuse(request, MHD_HTTP_NOT_FOUND,
                       "nothing is known of job %s: it has not started, ran with Rollcall off, or "
                       "is older than %s%s",
                       job, text_duration(hub_config()->keep).text,
                       slurm_hides(request->uid, PRIVATE_JOBS) ? "; or it is another user's" : "");
    else
        request_refuse(request, MHD_HTTP_NOT_FOUND, "no job of %s is known",
                       user_name(request->uid).text);
}

bool job_query_open(struct request *request, const char *job, struct job_query *query)
{
    struct job_identity found;
    if (!find_job(request, job, &query->name, &found))
        return false;
    bool checked = !job || check_with_slurm(request, &query->name, &found);
    select_run(query, &found);
    query->submitted = found.submitted;
    query->array_job = found.array_job;
    query->id_reused = !job && identity_latest_with_id(found.job).uid != found.uid;
    if (may_see(request, query->uid))
        job_query_load(query);
    /* The nodes and Slurm are asked at the same time. */
    if (job_query_wait(request, query, false) ||
        (!checked && request_wait(request, TOPIC_JOBS, SLURM_WAIT)) ||
        !check_access(request, query))
        return false;
    if (!query->count && !request_wait(request, TOPIC_JOBS, UNKNOWN_WAIT))
        refuse_unknown(request, job);
    return query->count;
}

void job_query_address(const struct job_query *query, struct node_command *command,
                       struct names *nodes)
{
    auto_names struct names all = {0};
    job_query_each (step, query) {
        int64_t job = 0;
        if (query->id_reused || verdict_has_ended(&step->reports))
            continue;
        if (step_has_ranks(&step->reports.at[0].step))
            hostlist_expand(&all, text_or(step_reports_nodelist(&step->reports), ""));
        array_each (report, &step->reports) {
            names_add(&all, report->node);
            if (report->step.job == job)
                continue;
            job = report->step.job; /* it differs between the components of a heterogeneous step */
            struct step_address *address = xalloc(array_push(&command->steps));
            *address = step_address_of(&report->step);
        }
    }
    auto_free char *each_once = hostlist_fold(&all);
    hostlist_expand(nodes, text_or(each_once, ""));
}

struct node_query *job_query_ask_nodes(struct request *request, const struct job_query *query,
                                       enum command_type type, int64_t limit)
{
    auto_names struct names nodes = {0};
    CLEANUP(node_command_free) struct node_command command = {type};
    if (!request->context)
        job_query_address(query, &command, &nodes);
    return node_query_for_request(request, &nodes, &command, limit);
}
