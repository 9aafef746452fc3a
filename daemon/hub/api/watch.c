/* GET /v1/watch: what each rank of a running job is doing. */
#include <stdio.h>

#include "base/clock.h"
#include "hub/api/routes.h"
#include "hub/core/service.h"
#include "hub/hang/rank_map.h"
#include "hub/hang/verdict_state.h"
#include "hub/http/request.h"
#include "hub/jobs/job_query.h"
#include "hub/jobs/snapshot_budget.h"
#include "hub/jobs/step_performance.h"
#include "hub/jobs/worlds.h"
#include "lib/worker.h"

#define MAX_CHILDREN_PER_USER 4

/* The state of one request. A child describes a large snapshot. */
struct watch {
    LIST_ENTRY(watch) link; /* while it has a child */
    struct request *request;
    enum { WATCH_GATHERING, WATCH_GATHERED, WATCH_DESCRIBING, WATCH_DESCRIBED } stage;
    struct node_query *snapshot;
    struct worker *child;
    const struct job_query *job_query; /* for the child, while it is forked */
    int64_t forked_at;
    struct buf reply; /* the child's; empty if it failed */
};

static LIST_HEAD(, watch) with_children;

static int children_of(uid_t uid)
{
    int count = 0;
    const struct watch *watch;
    LIST_FOREACH (watch, &with_children, link)
        count += watch->request->uid == uid;
    return count;
}

static bool has_ranks(const struct world *world)
{
    array_each (rank, &world->ranks)
        if (!(rank->flags & RANK_NAMELESS) && rank->state != PROCESS_GONE)
            return true;
    return false;
}

static void describe(const struct job_query *job_query, const struct named_world *named,
                     int64_t most, struct watched_world *out)
{
    text_replace(&out->name, named->name);
    text_replace(&out->step, job_name_text(&(struct job_name){named->job, -1, named->step}).text);
    out->tracked = !(named->world.ranks.at[0].flags & RANK_UNTRACKED);
    rank_map_describe(&named->world, &named->python, most, out);
    out->waiting = step_performance_map(job_query, named->job, named->name, most);
}

static void add_verdict(const struct worlds *worlds, const struct named_world *named,
                        struct findings *found)
{
    struct hang_verdict verdict;
    bool has_verdict = false;
    array_each (finding, found)
        has_verdict |=
            text_equal(finding->subject, named->name) && finding->severity == SEVERITY_FAIL;
    if (has_verdict)
        return;
    worlds_judge(worlds, named, (struct hang_limits){hub_config()->stall_after, CHECK_IN}, false,
                 &verdict);
    findings_append(found, &verdict.findings);
    findings_free(&verdict.findings);
}

/* The job's steps have been judged. */
static json_object *describe_job(const struct job_query *job_query, struct node_query *snapshot)
{
    CLEANUP(worlds_free) struct worlds worlds = {0};
    SCOPED(watch_reply, reply);
    int64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID);
    worlds_read(&worlds, snapshot);
    job_query_collect(job_query, &reply.findings);
    for (size_t i = reply.findings.count; i-- > 0;)
        if (!finding_is_about_world(&reply.findings.at[i]) ||
            reply.findings.at[i].severity < SEVERITY_FAIL)
            findings_remove(&reply.findings, i);
    job_query_each (step, job_query)
        reply.running |= !verdict_has_ended(&step->reports);
    text_replace(&reply.job, job_name_text(&job_query->name).text);
    reply.silent = hostlist_fold(&snapshot->silent);
    array_each (named, &worlds) {
        if (!has_ranks(&named->world) ||
            (job_query->name.step >= 0 && job_query->name.step != named->step))
            continue;
        if (!worlds_is_duplicate(&worlds, named))
            describe(job_query, named, MAX_RANK_MAP / (int64_t)worlds.count,
                     array_push(&reply.worlds));
        add_verdict(&worlds, named, &reply.findings);
    }
    findings_append(&reply.findings, &worlds.unusable);
    int64_t cost = snapshot_budget_estimate(snapshot->nodes.count, true) +
                   clock_read(CLOCK_THREAD_CPUTIME_ID) - began;
    int64_t period = 2 * USER_SHARE_DIVISOR * cost; /* twice, since a child is charged wall time */
    reply.refresh_after = period > SECOND ? (period + SECOND - 1) / SECOND : 0;
    return codec_encode(&watch_reply_schema, &reply);
}

static void write_reply(void *context)
{
    const struct watch *watch = context;
    auto_json json_object *reply = describe_job(watch->job_query, watch->snapshot);
    fputs(json_write(reply), stdout);
}

static void on_written(void *context, const struct work_done *done)
{
    struct watch *watch = context;
    LIST_REMOVE(watch, link);
    watch->child = NULL;
    watch->stage = WATCH_DESCRIBED;
    if (work_succeeded(done))
        buf_add(&watch->reply, done->output.data, done->output.length);
    request_wake(watch->request);
}

static void on_answers(void *context)
{
    struct watch *watch = context;
    watch->stage = WATCH_GATHERED;
    request_wake(watch->request);
}

static void watch_free(void *context)
{
    struct watch *watch = context;
    if (watch->forked_at)
        snapshot_budget_charge(watch->request->uid, clock_steady() - watch->forked_at,
                               clock_steady());
    if (watch->stage == WATCH_DESCRIBING)
        LIST_REMOVE(watch, link);
    worker_cancel(watch->child);
    node_query_free(watch->snapshot);
    buf_free(&watch->reply);
    free(watch);
}

/* NULL if the request has been refused. */
static struct watch *watch_begin(struct request *request, const struct job_query *job_query)
{
    int64_t now = clock_steady();
    int64_t wait = snapshot_budget_ready_at(request->uid, NULL, SNAPSHOT_REQUEST) - now;
    if (wait > 0) {
        request_refuse(request, MHD_HTTP_TOO_MANY_REQUESTS,
                       "snapshots have used up your share of the hub's time; try again in %s",
                       text_duration((wait / SECOND + 1) * SECOND).text);
        return NULL;
    }
    CLEANUP(node_command_free) struct node_command command = {COMMAND_SNAPSHOT};
    auto_names struct names nodes = {0};
    struct watch *watch = request->context = xcalloc(1, sizeof *watch);
    request->free_context = watch_free;
    job_query_address(job_query, &command, &nodes);
    watch->request = request;
    watch->snapshot = worlds_ask(&nodes, &command, on_answers, watch);
    snapshot_budget_charge(request->uid, snapshot_budget_estimate(nodes.count, true), now);
    return watch;
}

void serve_watch(struct request *request)
{
    CLEANUP(job_query_free) struct job_query job_query = {0};
    struct watch *watch = request->context;
    if ((!watch || watch->stage == WATCH_GATHERED) &&
        !job_query_open(request, request_argument(request, "job"), &job_query))
        return;
    if (!watch && !(watch = watch_begin(request, &job_query)))
        return;
    if (watch->stage == WATCH_GATHERED) {
        job_query_judge(&job_query);
        if (!worlds_are_large(watch->snapshot)) {
            request_answer(request, describe_job(&job_query, watch->snapshot));
            return;
        }
        if (children_of(request->uid) >= MAX_CHILDREN_PER_USER) {
            request_refuse(request, MHD_HTTP_TOO_MANY_REQUESTS,
                           "the hub is reading %d large snapshots for you already; try again",
                           MAX_CHILDREN_PER_USER);
            return;
        }
        LIST_INSERT_HEAD(&with_children, watch, link);
        watch->stage = WATCH_DESCRIBING;
        watch->job_query = &job_query;
        watch->forked_at = clock_steady();
        watch->child = worker_call(&hub_service, write_reply, WORLDS_DEADLINE, on_written, watch);
        watch->job_query = NULL;
    }
    if (watch->reply.length)
        request_send(request, "application/json", watch->reply.data, watch->reply.length);
    else if (watch->stage == WATCH_DESCRIBED || !request_wait(request, TOPIC_OWN, MINUTE))
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE,
                       "the hub could not take a snapshot of the job");
}
