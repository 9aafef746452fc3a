/* GET /v1/node: one node's checks, readings and past. */
#include "base/clock.h"
#include "hub/api/node_past.h"
#include "hub/api/node_select.h"
#include "hub/api/routes.h"
#include "hub/api/status.h"
#include "hub/cluster/node_query.h"
#include "hub/cluster/node_session.h"
#include "hub/cluster/node_table.h"
#include "hub/core/privacy.h"
#include "hub/core/service.h"
#include "hub/db/nodes.h"
#include "hub/policy/policy.h"
#include "proto/gpu_readings.h"

#define CHECK_WAIT (4 * SECOND)

static void set_checks(const struct request *request, const struct node *node,
                       struct node_reply *reply)
{
    const struct node_session *session = session_of(node);
    auto_json json_object *stored = db_node_health(node);
    CLEANUP(health_report_free) struct health_report health = {0};
    codec_decode(&health_report_schema, &health, stored, NULL);
    array_each (check, &health.checks) {
        /* The detail of a check that found something repeats the finding, which may name a user. */
        bool open = text_equal(check->status, "ok") || is_admin(request->uid);
        struct check_summary *item = array_push(&reply->checks);
        text_replace(&item->name, check->name);
        text_replace(&item->status, check->status);
        text_replace(&item->detail, open ? check->detail : "");
    }
    reply->readings.present = true;
    array_each (reading, &session->readings)
        *array_push(&reply->readings) =
            (struct node_reading){xstrdup(reading->name), reading->value};
    gpu_readings_unpack(session->readings.gpu_table, &reply->readings);
}

/* False if it has refused the request, or made it wait. */
static bool has_checked(struct request *request, const struct node *node)
{
    if (request->via_web_token || !is_admin(request->uid)) {
        request_refuse(request, MHD_HTTP_FORBIDDEN, "only admins may have a node checked");
        return false;
    }
    struct node_query *query =
        node_query_for_request(request, &(struct names){(char *[]){(char *)node->name}, 1},
                               &(struct node_command){COMMAND_CHECK}, CHECK_WAIT);
    if (!query)
        return false;
    if (query->answers.count)
        return text_equal(query->answers.at[0].health_seq, session_of(node)->health_seq) ||
               !request_wait(request, TOPIC_JOBS, CHECK_WAIT);
    request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "the daemon on %s does not answer",
                   node->name);
    return false;
}

static void answer(struct request *request, const struct node *node, const struct indexes *nodes)
{
    const struct node_session *session = session_of(node);
    SCOPED(node_reply, reply);
    auto_free struct peer *peers = outliers_find();
    status_describe(node, peers, &reply.row);
    text_replace(&reply.version, session->version);
    if (session->heard)
        reply.heard = clock_wall() - (clock_steady() - session->heard);
    int64_t wait = hold_time(&node->hold, hub_config());
    if (node->passing_since && wait >= 0)
        reply.returns = node->passing_since + wait;
    if (clock_wall() < node->hold.muted_until)
        reply.muted_until = node->hold.muted_until;
    set_checks(request, node, &reply);
    node_past_list(node, request->uid, &reply.past);
    status_findings(request, nodes, peers, true, &reply.summary);
    request_answer(request, codec_encode(&node_reply_schema, &reply));
}

void serve_node(struct request *request)
{
    struct indexes nodes = {0};
    const char *name = text_or(request_argument(request, "name"), "");
    if (!node_select(request, name, &nodes))
        return;
    const struct node *node = cluster_find(node_table(), name);
    if (!node)
        request_refuse(request, MHD_HTTP_BAD_REQUEST,
                       "%.200s is not one node; for several, use: rollcall status", name);
    else if (!request_argument(request, "check") || has_checked(request, node))
        answer(request, node, &nodes);
    free(nodes.at);
}
