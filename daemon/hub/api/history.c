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
#include "proto/reply_history.h"

#define DEFAULT_ROWS 50

/* The entries that a reply is to have, and those that it has so far. */
struct listing {
    uid_t reader;
    const struct indexes *nodes;
    int64_t most;
    struct history_reply *reply;
};

static bool add_action(const struct action_record *action, void *context)
{
    const struct listing *listing = context;
    if ((listing->nodes && !node_table_names_any(action->nodes, listing->nodes)) ||
        !hit_action_is_visible(action, listing->reader))
        return true;
    struct history_action *item = array_push(&listing->reply->actions);
    item->id = action->id;
    item->time = action->time;
    text_replace(&item->verb, action->verb);
    text_replace(&item->nodes, action->nodes);
    text_replace(&item->code, action->code);
    text_replace(&item->reason, action->reason);
    text_replace(&item->by, action->actor);
    text_replace(&item->outcome, action->outcome);
    text_replace(&item->error, action->error);
    item->dry_run = action->dry_run;
    struct hit_list hits = {listing->reader};
    hit_list_add_action(&hits, action, NULL);
    hit_list_finish(&hits, MAX_JOBS_LISTED, &item->jobs);
    findings_redact(action->evidence, listing->reader);
    findings_append(&item->evidence, action->evidence);
    return (int64_t)listing->reply->actions.count < listing->most;
}

json_object *history_encode(struct request *request, int64_t latest, const struct indexes *nodes,
                            int64_t most)
{
    SCOPED(history_reply, reply);
    db_actions_each(latest, add_action, &(struct listing){request->uid, nodes, most, &reply});
    for (size_t i = 0, j = reply.actions.count; i + 1 < j; i++, j--) {
        struct history_action later = reply.actions.at[i];
        reply.actions.at[i] = reply.actions.at[j - 1];
        reply.actions.at[j - 1] = later;
    }
    return codec_encode(&history_reply_schema, &reply);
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
        request_answer(request, history_encode(request, INT64_MAX, of ? &nodes : NULL, most));
    free(nodes.at);
}
