/* Joins the nodes' snapshots of a job into worlds, and shows them. */
#include "hang/rank_map.h"
#include "hang/verdict_state.h"
#include "hub.h"

#define MAX_WORLDS 256

static struct named_world *find_world(struct worlds *worlds, json_object *share)
{
    const char *name = json_text(share, "name");
    int64_t job = json_number(share, "job", 0);
    array_each (known, worlds)
        if (known->job == job && text_equal(known->name, name))
            return known;
    struct named_world *added = name && worlds->count < MAX_WORLDS ? array_push(worlds) : NULL;
    if (added)
        *added = (struct named_world){name, job, INT64_MAX};
    return added;
}

void worlds_read(struct worlds *worlds, const struct canvass *canvass)
{
    json_each (answer, canvass->answers) {
        json_object *shares =
            json_number(answer, "format", 0) == WORLD_FORMAT ? json_list(answer, "worlds") : NULL;
        json_each (share, shares) {
            struct named_world *named = find_world(worlds, share);
            if (!named || names_add(&named->world.nodes, json_text(answer, "node")) < 0)
                continue;
            named->step = min64(named->step, json_number(share, "step", 0));
            named->world.size =
                max64(named->world.size, min64(json_number(share, "size", 0), INT32_MAX));
            if (!named->world.blocked_on)
                text_replace(&named->world.blocked_on, json_text(share, "blocked_on"));
            world_decode(&named->world, text_or(json_text(share, "ranks"), ""));
        }
    }
    array_each (named, worlds) {
        world_finish(&named->world);
        array_each (node, &canvass->silent)
            if ((int64_t)named->world.ranks.count < named->world.size)
                names_add(&named->world.silent, *node);
    }
}

void worlds_free(struct worlds *worlds)
{
    array_each (named, worlds)
        world_free(&named->world);
    free(worlds->at);
}

static bool has_ranks(const struct world *world)
{
    array_each (rank, &world->ranks)
        if (!(rank->flags & RANK_NAMELESS) && rank->state != PROCESS_GONE)
            return true;
    return false;
}

static void describe(struct hub *hub, const struct named_world *named, int64_t most,
                     json_object *object, struct findings *found)
{
    struct hang_verdict verdict;
    bool told = false;
    json_set_text(object, "name", named->name);
    json_set_text(object, "step",
                  job_name_text(&(struct job_name){named->job, -1, named->step}).text);
    json_set_flag(object, "tracked", !(named->world.ranks.at[0].flags & RANK_UNTRACKED));
    rank_map_to_json(&named->world, most, object);
    array_each (finding, found)
        told |= text_equal(finding->subject, named->name) && finding->severity == SEVERITY_FAIL;
    if (told)
        return;
    hang_judge(&named->world, (struct hang_limits){hub->service.config.stall_after, CHECK_IN},
               false, &verdict);
    findings_append(found, &verdict.findings);
    findings_free(&verdict.findings);
}

void serve_watch(struct request *request)
{
    CLEANUP(inquiry_free) struct inquiry inquiry = {0};
    CLEANUP(worlds_free) struct worlds worlds = {0};
    auto_findings struct findings found = {0};
    bool running = false;
    if (!inquiry_open(request, request_argument(request, "job"), &inquiry) ||
        !request_canvass(request, &inquiry, "snapshot", SNAPSHOT_WAIT))
        return;
    worlds_read(&worlds, request->canvass);
    inquiry_judge(request->hub, &inquiry);
    inquiry_collect(&inquiry, &found);
    for (size_t i = found.count; i-- > 0;)
        if (!verdict_state_is_note(&found.at[i]) || found.at[i].severity < SEVERITY_FAIL)
            findings_remove(&found, i);
    for (size_t i = 0; i < inquiry.count; i++)
        running |= !verdict_has_ended(&inquiry.steps[i].reports);
    json_object *reply = json_object_new_object();
    json_set_text(reply, "job", job_name_text(&inquiry.name).text);
    json_set_flag(reply, "running", running);
    json_set_hostlist(reply, "silent", &request->canvass->silent);
    json_object *list = json_set_list(reply, "worlds");
    array_each (named, &worlds)
        if (has_ranks(&named->world) && (inquiry.name.step < 0 || inquiry.name.step == named->step))
            describe(request->hub, named, MAX_RANK_MAP / (int64_t)worlds.count,
                     json_append_object(list), &found);
    json_set_findings(reply, &found);
    request_answer(request, reply);
}
