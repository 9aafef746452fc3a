/* GET /v1/history: every action taken, with its evidence. */
#include "hub/api/history.h"

#include "hub/api/node_select.h"
#include "hub/api/routes.h"
#include "hub/cluster/hit_list.h"
#include "hub/cluster/node_table.h"
#include "hub/core/privacy.h"
#include "hub/db/actions.h"
#include "hub/drain/controller.h"
#include "hub/http/request.h"

#define DEFAULT_ROWS 50

/* The entries that a reply is to have, and those that it has so far. */
struct listing {
    uid_t reader;
    const struct indexes *nodes;
    int64_t most;
    json_object *entries;
};

static bool add_action(const struct action_record *action, void *context)
{
    const struct listing *listing = context;
    if ((listing->nodes && !node_table_names_any(action->nodes, listing->nodes)) ||
        !hit_action_is_visible(action, listing->reader))
        return true;
    json_object *item = json_append_object(listing->entries);
    json_set_number(item, "id", action->id);
    json_set_number(item, "time", action->time);
    json_set_text(item, "verb", action->verb);
    json_set_text(item, "nodes", action->nodes);
    json_set_text(item, "code", action->code);
    json_set_text(item, "reason", action->reason);
    json_set_text(item, "by", action->actor);
    json_set_text(item, "outcome", action->outcome);
    json_set_text(item, "error", action->error);
    json_set_flag(item, "dry_run", action->dry_run);
    struct hit_list hits = {listing->reader};
    CLEANUP(hit_jobs_free) struct hit_jobs jobs = {0};
    hit_list_add_action(&hits, action, NULL);
    hit_list_finish(&hits, MAX_JOBS_LISTED, &jobs);
    codec_encode_into(&hit_jobs_schema, &jobs, item);
    findings_redact(action->evidence, listing->reader);
    json_object *list = json_set_list(item, "evidence");
    array_each (finding, action->evidence)
        json_append(list, finding_to_json(finding));
    return (int64_t)json_length(listing->entries) < listing->most;
}

json_object *history_reply(struct request *request, int64_t latest, const struct indexes *nodes,
                           int64_t most)
{
    auto_json json_object *backwards = json_object_new_array();
    db_actions_each(latest, add_action, &(struct listing){request->uid, nodes, most, backwards});
    json_object *reply = json_object_new_object(), *actions = json_set_list(reply, "actions");
    for (size_t i = json_length(backwards); i-- > 0;)
        json_append(actions, json_object_get(json_object_array_get_idx(backwards, i)));
    json_set_list(reply, "findings");
    return reply;
}

void serve_history(struct request *request)
{
    const char *of = request_argument(request, "of"), *limit = request_argument(request, "limit");
    int64_t most = DEFAULT_ROWS;
    struct indexes nodes = {0};
    if (limit && (text_parse_number(limit, &most) < 0 || most < 1 || most > MAX_HISTORY_ROWS)) {
        request_refuse(request, MHD_HTTP_BAD_REQUEST,
                       "the limit is \"%.80s\", but must be a number from 1 to %d", limit,
                       MAX_HISTORY_ROWS);
        return;
    }
    if (of ? !node_select(request, of, &nodes) : drain_refresh(request))
        return;
    if (!refuse_if_private(request, PRIVATE_NODES) && !refuse_if_private(request, PRIVATE_EVENTS))
        request_answer(request, history_reply(request, INT64_MAX, of ? &nodes : NULL, most));
    free(nodes.at);
}
