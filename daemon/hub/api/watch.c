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
                     int64_t most, json_object *object)
{
    json_set_text(object, "name", named->name);
    json_set_text(object, "step",
                  job_name_text(&(struct job_name){named->job, -1, named->step}).text);
    json_set_flag(object, "tracked", !(named->world.ranks.at[0].flags & RANK_UNTRACKED));
    rank_map_to_json(&named->world, &named->python, most, object);
    auto_free char *waiting = step_performance_map(job_query, named->job, named->name, most);
    if (waiting)
        json_set_text(object, "waiting", waiting);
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
    auto_findings struct findings found = {0};
    bool running = false;
    struct node_query *node_query;
    if (!job_query_open(request, request_argument(request, "job"), &job_query) ||
        !(node_query = job_query_ask_nodes(request, &job_query, COMMAND_SNAPSHOT, SNAPSHOT_WAIT)))
        return;
    worlds_read(&worlds, node_query);
    job_query_judge(&job_query);
    job_query_collect(&job_query, &found);
    for (size_t i = found.count; i-- > 0;)
        if (!finding_is_about_world(&found.at[i]) || found.at[i].severity < SEVERITY_FAIL)
            findings_remove(&found, i);
    job_query_each (step, &job_query)
        running |= !verdict_has_ended(&step->reports);
    json_object *reply = json_object_new_object();
    json_set_text(reply, "job", job_name_text(&job_query.name).text);
    json_set_flag(reply, "running", running);
    json_set_hostlist(reply, "silent", &node_query->silent);
    json_object *list = json_set_list(reply, "worlds");
    array_each (named, &worlds) {
        if (!has_ranks(&named->world) ||
            (job_query.name.step >= 0 && job_query.name.step != named->step))
            continue;
        if (!worlds_is_duplicate(&worlds, named))
            describe(&job_query, named, MAX_RANK_MAP / (int64_t)worlds.count,
                     json_append_object(list));
        add_verdict(&worlds, named, &found);
    }
    findings_append(&found, &worlds.unusable);
    json_set_findings(reply, &found);
    request_answer(request, reply);
}
