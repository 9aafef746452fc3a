/* POST /v1/drain, /v1/resume and /v1/mute. Each answers with its entry in the history. */
#include "base/user.h"
#include "finding/codes.h"
#include "hub/api/history.h"
#include "hub/api/node_select.h"
#include "hub/api/routes.h"
#include "hub/cluster/node_table.h"
#include "hub/core/service.h"
#include "hub/db/actions.h"
#include "hub/db/db.h"
#include "hub/db/nodes.h"
#include "hub/drain/controller.h"
#include "hub/http/request.h"

#define MAX_MUTE (365 * DAY)

static void answer_with_action(struct request *request, int64_t id)
{
    if (id < 0) {
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE,
                       "the hub cannot store the action, so it was not taken: %s", db_error());
        return;
    }
    request->mark = id;
    if (!db_action_is_pending(id) || !request_wait(request, TOPIC_SLURM, 2 * SLURM_DEADLINE))
        request_answer(request, history_encode(request, id, NULL, 1));
}

static bool select_nodes(struct request *request, struct indexes *nodes)
{
    return node_select(request, text_or(json_text(request->body, "nodes"), ""), nodes);
}

static void serve_action(struct request *request, enum verb verb)
{
    struct indexes nodes = {0};
    if (request->mark) {
        answer_with_action(request, request->mark);
        return;
    }
    if (verb == VERB_DRAIN && hub_config()->drain == DRAIN_OFF) {
        request_refuse(request, MHD_HTTP_CONFLICT, "rollcall.conf says drain = off; use scontrol");
        return;
    }
    if (!select_nodes(request, &nodes))
        return;
    struct label actor = user_name(request->uid);
    const char *reason = text_or(json_text(request->body, "reason"), NULL);
    auto_free char *summary =
        reason ? text_format("%s (%s)", reason, actor.text)
               : text_format("%s by %s", verb == VERB_DRAIN ? "drained" : "resumed", actor.text);
    CLEANUP(plan_free) struct plan plan = {0};
    struct action *action =
        plan_add(&plan, verb, HOLD_ADMIN, verb == VERB_DRAIN ? CODE_ADMIN_DRAIN : "", summary);
    action->nodes = nodes;
    answer_with_action(request, drain_submit(action, actor.text));
}

void serve_drain(struct request *request)
{
    serve_action(request, VERB_DRAIN);
}

void serve_resume(struct request *request)
{
    serve_action(request, VERB_RESUME);
}

static bool is_code_or_family(const char *name)
{
    for (size_t i = 0; i < code_table_size; i++) {
        const char *rest = text_after(codes[i].name, name);
        if (rest && (!*rest || *rest == '.'))
            return true;
    }
    return false;
}

/* Returns the id in the history. If that cannot be stored, nothing changes. */
static int64_t mute(struct request *request, const struct indexes *nodes, const char *code,
                    int64_t length)
{
    int64_t until = length ? policy_time() + length : 0;
    auto_free char *list = cluster_hostlist(node_table(), nodes);
    auto_free char *reason =
        length
            ? text_format("%s muted until %s", text_or(code, "all findings"), text_time(until).text)
            : xstrdup("no longer muted");
    struct label actor = user_name(request->uid);
    db_begin(true);
    int64_t id = db_action_add(
        &(struct action_record){length ? "mute" : "unmute", list, code, reason, actor.text});
    auto_free struct hold *before = xcalloc(nodes->count + 1, sizeof *before);
    array_each (index, nodes) {
        struct node *node = &node_table()->nodes.at[*index];
        before[index - nodes->at] = node->hold;
        node->hold.muted_until = until;
        text_set(node->hold.muted_code, code);
        node->hold_changed = true;
    }
    if (db_commit_holds(node_table()) == 0)
        return id;
    array_each (index, nodes)
        node_table()->nodes.at[*index].hold = before[index - nodes->at];
    return -EIO;
}

void serve_mute(struct request *request)
{
    struct indexes nodes = {0};
    const char *code = text_or(json_text(request->body, "code"), NULL);
    int64_t length = json_number(request->body, "for", -1);
    if (code && !is_code_or_family(code))
        request_refuse(request, MHD_HTTP_BAD_REQUEST,
                       "%.80s is neither a finding's code, such as memory.low, nor a family, such "
                       "as memory",
                       code);
    else if (length < 0 || length > MAX_MUTE)
        request_refuse(request, MHD_HTTP_BAD_REQUEST, "a mute lasts from 0 to %s",
                       text_duration(MAX_MUTE).text);
    else if (select_nodes(request, &nodes))
        answer_with_action(request, mute(request, &nodes, code, length));
    free(nodes.at);
}
