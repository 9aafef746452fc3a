/* Every action taken, with its evidence. */
#include <microhttpd.h>

#include "hub.h"

#define STANDARD_ROWS 50

static json_object *action_to_json(const struct request *request, sqlite3_stmt *row)
{
    static const char *const texts[] = {"verb", "nodes",   "code", "reason",
                                        "by",   "outcome", "error"};
    auto_json json_object *stored = row_json(row, 3);
    auto_findings struct findings evidence = {0};
    json_object *item = json_object_new_object();
    json_set_number(item, "id", row_number(row, 0));
    json_set_number(item, "time", row_number(row, 1));
    for (size_t i = 0; i < COUNT(texts); i++)
        json_set_text(item, texts[i], row_text(row, 4 + (int)i));
    json_set_flag(item, "dry_run", row_number(row, 2));
    json_findings(stored, &evidence);
    findings_redact(&evidence, request->hub, request->uid);
    json_object *list = json_set_list(item, "evidence");
    array_each (finding, &evidence)
        json_append(list, finding_to_json(finding));
    return item;
}

json_object *history_reply(struct request *request, int64_t latest, const struct indexes *nodes,
                           int64_t most)
{
    auto_json json_object *backwards = json_object_new_array();
    store_each (
        row, &request->hub->store,
        "SELECT id, time, dry_run, evidence, verb, nodes, code, reason, actor, outcome, error"
        " FROM action WHERE id <= ? ORDER BY id DESC",
        NUMBER(latest)) {
        if ((int64_t)json_length(backwards) >= most)
            break;
        if (!nodes || roster_names_any(request->hub, row_text(row, 5), nodes))
            json_append(backwards, action_to_json(request, row));
    }
    json_object *reply = json_object_new_object(), *actions = json_set_list(reply, "actions");
    for (size_t i = json_length(backwards); i-- > 0;)
        json_append(actions, json_object_get(json_object_array_get_idx(backwards, i)));
    json_set_list(reply, "findings");
    return reply;
}

void serve_history(struct request *request)
{
    const char *of = request_argument(request, "of"), *limit = request_argument(request, "limit");
    int64_t most = STANDARD_ROWS;
    struct indexes nodes = {0};
    if (limit && (text_parse_number(limit, &most) < 0 || most < 1 || most > MAX_HISTORY_ROWS)) {
        request_refuse(request, MHD_HTTP_BAD_REQUEST,
                       "the limit is \"%.80s\", but must be a number from 1 to %d", limit,
                       MAX_HISTORY_ROWS);
        return;
    }
    if (of ? !roster_select(request, of, &nodes) : drainer_refresh(request))
        return;
    if (!access_withholds(request, "nodes") && !access_withholds(request, "events"))
        request_answer(request, history_reply(request, INT64_MAX, of ? &nodes : NULL, most));
    free(nodes.at);
}
