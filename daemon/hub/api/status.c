/* How the cluster is, and how one node is. */
#include "hub/api/status.h"

#include "base/clock.h"
#include "finding/codes.h"
#include "finding/merge.h"
#include "hub/api/node_select.h"
#include "hub/api/routes.h"
#include "hub/cluster/node_query.h"
#include "hub/cluster/node_session.h"
#include "hub/cluster/node_table.h"
#include "hub/cluster/outliers.h"
#include "hub/core/privacy.h"
#include "hub/core/service.h"
#include "hub/db/nodes.h"
#include "hub/drain/controller.h"
#include "hub/http/request.h"

#define CHECK_WAIT (4 * SECOND)

#define MAX_PAST 100

/* An absent node's findings are shown while it reports from maintenance, or is held. */
static bool shows_findings(const struct node *node)
{
    return !node->absent || (node->maintenance && node->current) || node->hold.kind != HOLD_NONE;
}

const char *status_health(const struct node *node, bool odd)
{
    if (!node->absent && (node->silent || !node->has_reported))
        return "silent";
    return !shows_findings(node)                                   ? "ok"
           : findings_reach(&node->findings, SEVERITY_FAIL)        ? "fail"
           : odd || findings_reach(&node->findings, SEVERITY_WARN) ? "warn"
                                                                   : "ok";
}

static void describe(const struct node *node, const struct peer *peers, json_object *object)
{
    bool odd = peers && peers[node - node_table()->nodes.at].odd;
    json_set_text(object, "name", node->name);
    json_set_text(object, "module", node_table_module(node));
    json_set_text(object, "health", status_health(node, odd));
    json_set_flag(object, "drained", node->drained);
    json_set_flag(object, "down", node->down);
    json_set_flag(object, "absent", node->absent);
    json_set_text(object, "reason", node->owner == OWNER_NONE ? NULL : node->reason);
    json_set_flag(object, "would_drain", node_would_drain(node));
    json_set_flag(object, "muted", clock_wall() < node->hold.muted_until);
    json_object *list = json_set_list(object, "codes");
    array_each (finding, &node->findings)
        json_append(list, json_object_new_string(finding->code));
    if (odd)
        json_append(list, json_object_new_string(CODE_NODE_ODD_ONE_OUT));
}

static void gather_node(const struct request *request, const struct node *node, bool alone,
                        struct merge *merge)
{
    const struct node_session *session = session_of(node);
    auto_findings struct findings findings = {0};
    if (!shows_findings(node))
        return;
    array_each (finding, &node->findings)
        if (alone || !blames_cover(&drain_plan()->blames, finding))
            findings_copy(&findings, finding);
    if (node->silent && !node->silence_explained)
        finding_advise(findings_add(&findings, CODE_NODE_SILENT, SEVERITY_WARN, BLAME_UNKNOWN,
                                    node->has_reported ? "rollcalld has stopped reporting"
                                                       : "rollcalld has never reported"),
                       "Check that it runs there and reaches the hub. Silence drains nothing.");
    else if (!node->silent && session->config_error)
        finding_advise(findings_add(&findings, CODE_NODE_BAD_CONFIG, SEVERITY_WARN, BLAME_SITE,
                                    "%s", session->config_error),
                       "rollcalld runs on its last good config until this is mended.");
    findings_redact(&findings, request->uid);
    array_each (finding, &findings) {
        if (node_mutes(node, finding->code, clock_wall())) {
            finding->severity = SEVERITY_INFO;
            finding_summarize(finding, "muted: %s", finding->summary);
        }
        merge_add(merge, node->name, finding);
    }
}

void status_findings(const struct request *request, const struct indexes *nodes,
                     const struct peer *peers, bool alone, json_object *reply)
{
    auto_findings struct findings wide = {0}, findings = {0};
    struct merge merge = {0};
    drain_findings(&wide);
    array_each (finding, &wide)
        if (!finding->nodes || node_table_names_any(finding->nodes, nodes))
            findings_copy(&findings, finding);
    array_each (index, nodes)
        gather_node(request, &node_table()->nodes.at[*index], alone, &merge);
    merge_finish(&merge, 0, &findings);
    outliers_describe(peers, nodes, &findings);
    findings_sort(&findings);
    json_set_text(reply, "drain", drain_mode_names[hub_config()->drain]);
    json_set_findings(reply, &findings);
}

/* Whether `describe` gives only what is usual, beside the names. */
static bool is_plain(const struct node *node, const struct peer *peer, int64_t now)
{
    return node_counts(node) && !node->findings.count && node->owner == OWNER_NONE &&
           node->hold.kind == HOLD_NONE && now >= node->hold.muted_until && !(peer && peer->odd);
}

struct likeness {
    json_object *item;
    struct names nodes, modules;
};

/* Nodes that are alike share an item, whose name and module are hostlists. */
static void describe_folded(const struct indexes *nodes, const struct peer *peers,
                            json_object *list)
{
    struct {
        struct likeness *at;
        size_t count;
    } kinds = {0};
    auto_json json_object *places = json_object_new_object();
    int64_t plain_place = -1, now = clock_wall();
    array_each (index, nodes) {
        const struct node *node = &node_table()->nodes.at[*index];
        bool plain = is_plain(node, peers ? &peers[*index] : NULL, now);
        int64_t place = plain ? plain_place : -1;
        if (place < 0) {
            auto_json json_object *item = json_object_new_object();
            describe(node, peers, item);
            json_set_text(item, "name", NULL);
            json_set_text(item, "module", NULL);
            const char *key = json_write(item);
            place = json_number(places, key, (int64_t)kinds.count);
            if (((size_t)place == kinds.count && !array_push(&kinds)) || !kinds.at)
                continue;
            json_set_number(places, key, place);
            if (!kinds.at[place].item)
                kinds.at[place].item = json_append(list, json_object_get(item));
            plain_place = plain ? place : plain_place;
        }
        struct names *modules = &kinds.at[place].modules;
        const char *module = node_table_module(node);
        names_add(&kinds.at[place].nodes, node->name);
        if (module && !(modules->count && text_equal(modules->at[modules->count - 1], module)))
            names_add(modules, module);
    }
    array_each (kind, &kinds) {
        json_set_number(kind->item, "count", (int64_t)kind->nodes.count);
        json_set_hostlist(kind->item, "name", &kind->nodes);
        if (kind->modules.count)
            json_set_hostlist(kind->item, "module", &kind->modules);
        names_free(&kind->nodes);
        names_free(&kind->modules);
    }
    free(kinds.at);
}

void serve_status(struct request *request)
{
    struct indexes nodes = {0};
    if (!node_select(request, request_argument(request, "of"), &nodes))
        return;
    json_object *reply = json_object_new_object(), *list = json_set_list(reply, "nodes");
    auto_free struct peer *peers = outliers_find();
    if (request_argument(request, "fold"))
        describe_folded(&nodes, peers, list);
    else
        array_each (index, &nodes)
            describe(&node_table()->nodes.at[*index], peers, json_append_object(list));
    status_findings(request, &nodes, peers, false, reply);
    free(nodes.at);
    request_answer(request, reply);
}

struct past {
    uid_t reader;
    json_object *list;
};

static void add_event(struct node_event *event, void *context)
{
    const struct past *past = context;
    auto_buf struct buf text = {0};
    findings_redact(&event->findings, past->reader);
    array_each (finding, &event->findings) {
        buf_separate(&text, "; ");
        buf_printf(&text, "%s [%s]", finding->summary, finding->code);
    }
    json_object *item = json_append_object(past->list);
    json_set_number(item, "time", event->time);
    json_set_text(item, "text", text_or(event->note, text_or(text.data, "healthy")));
    json_set_findings(item, &event->findings);
}

static void set_checks(const struct request *request, const struct node *node, json_object *reply)
{
    const struct node_session *session = session_of(node);
    json_object *list = json_set_list(reply, "checks");
    auto_json json_object *health = db_node_health(node);
    json_object *checks = json_list(health, "checks");
    json_each (check, checks) {
        /* The detail of a check that found something repeats the finding, owner and all. */
        bool open = text_equal(json_text(check, "status"), "ok") || is_admin(request->uid);
        json_object *item = json_append_object(list);
        json_set_text(item, "name", json_text(check, "name"));
        json_set_text(item, "status", json_text(check, "status"));
        json_set_text(item, "detail", open ? json_text(check, "detail") : "");
    }
    json_set(reply, "readings",
             session->readings ? json_object_get(session->readings) : json_object_new_object());
}

/* False if it has refused the request, or made it wait. */
static bool has_checked(struct request *request, const struct node *node)
{
    if (request->via_web_token || !is_admin(request->uid)) {
        request_refuse(request, MHD_HTTP_FORBIDDEN, "only admins may have a node checked");
        return false;
    }
    auto_json json_object *command = json_object_new_object();
    json_set_text(command, "type", "check");
    struct node_query *query = node_query_for_request(
        request, &(struct names){(char *[]){(char *)node->name}, 1}, command, CHECK_WAIT);
    if (!query)
        return false;
    json_object *answers = query->answers;
    if (json_length(answers))
        return text_equal(json_text(json_object_array_get_idx(answers, 0), "health"),
                          session_of(node)->health_seq) ||
               !request_wait(request, TOPIC_JOBS, CHECK_WAIT);
    request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "the daemon on %s does not answer",
                   node->name);
    return false;
}

void serve_node(struct request *request)
{
    struct indexes nodes = {0};
    const char *name = text_or(request_argument(request, "name"), "");
    if (!node_select(request, name, &nodes))
        return;
    const struct node *node = cluster_find(node_table(), name);
    if (node && request_argument(request, "check") && !has_checked(request, node)) {
        free(nodes.at);
        return;
    }
    if (node) {
        const struct node_session *session = session_of(node);
        json_object *reply = json_object_new_object();
        auto_free struct peer *peers = outliers_find();
        describe(node, peers, reply);
        json_set_text(reply, "version", session->version);
        if (session->heard)
            json_set_number(reply, "heard", clock_wall() - (clock_steady() - session->heard));
        int64_t wait = hold_time(&node->hold, hub_config());
        if (node->passing_since && wait >= 0)
            json_set_number(reply, "returns", node->passing_since + wait);
        if (clock_wall() < node->hold.muted_until)
            json_set_number(reply, "muted_until", node->hold.muted_until);
        set_checks(request, node, reply);
        db_node_each_event(node, MAX_PAST, add_event,
                           &(struct past){request->uid, json_set_list(reply, "past")});
        status_findings(request, &nodes, peers, true, reply);
        request_answer(request, reply);
    } else {
        request_refuse(request, MHD_HTTP_BAD_REQUEST,
                       "%.200s is not one node; for several, use: rollcall status", name);
    }
    free(nodes.at);
}
