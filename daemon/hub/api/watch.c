/* GET /v1/watch: what each rank of a running job is doing. */
#include "hub/api/routes.h"
#include "hub/core/service.h"
#include "hub/hang/rank_map.h"
#include "hub/hang/verdict_state.h"
#include "hub/http/request.h"
#include "hub/jobs/job_query.h"
#include "hub/jobs/step_performance.h"
#include "hub/jobs/worlds.h"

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

void serve_watch(struct request *request)
{
    CLEANUP(job_query_free) struct job_query job_query = {0};
    CLEANUP(worlds_free) struct worlds worlds = {0};
    SCOPED(watch_reply, reply);
    struct node_query *node_query;
    if (!job_query_open(request, request_argument(request, "job"), &job_query) ||
        !(node_query = job_query_ask_nodes(request, &job_query, COMMAND_SNAPSHOT, SNAPSHOT_WAIT)))
        return;
    worlds_read(&worlds, node_query);
    job_query_judge(&job_query);
    job_query_collect(&job_query, &reply.findings);
    for (size_t i = reply.findings.count; i-- > 0;)
        if (!finding_is_about_world(&reply.findings.at[i]) ||
            reply.findings.at[i].severity < SEVERITY_FAIL)
            findings_remove(&reply.findings, i);
    job_query_each (step, &job_query)
        reply.running |= !verdict_has_ended(&step->reports);
    text_replace(&reply.job, job_name_text(&job_query.name).text);
    reply.silent = hostlist_fold(&node_query->silent);
    array_each (named, &worlds) {
        if (!has_ranks(&named->world) ||
            (job_query.name.step >= 0 && job_query.name.step != named->step))
            continue;
        if (!worlds_is_duplicate(&worlds, named))
            describe(&job_query, named, MAX_RANK_MAP / (int64_t)worlds.count,
                     array_push(&reply.worlds));
        add_verdict(&worlds, named, &reply.findings);
    }
    findings_append(&reply.findings, &worlds.unusable);
    request_answer(request, codec_encode(&watch_reply_schema, &reply));
}
