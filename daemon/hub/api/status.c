/* GET /v1/status: the health and state of nodes, and the findings about them. */
#include "hub/api/status.h"

#include "base/clock.h"
#include "base/map.h"
#include "finding/codes.h"
#include "finding/merge.h"
#include "hub/api/node_select.h"
#include "hub/api/routes.h"
#include "hub/cluster/node_session.h"
#include "hub/cluster/node_table.h"
#include "hub/cluster/outliers.h"
#include "hub/core/privacy.h"
#include "hub/core/service.h"
#include "hub/drain/controller.h"
#include "hub/http/request.h"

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

void status_describe(const struct node *node, const struct peer *peers, json_object *object)
{
    bool odd = peers[node - node_table()->nodes.at].odd;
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
                       "rollcalld runs on its last good config until this is fixed.");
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

/* Whether status_describe() gives only what is usual, beside the names. */
static bool is_plain(const struct node *node, const struct peer *peer, int64_t now)
{
    return node_counts(node) && !node->findings.count && node->owner == OWNER_NONE &&
           node->hold.kind == HOLD_NONE && now >= node->hold.muted_until && !peer->odd;
}

/* Nodes whose descriptions are equal apart from their names. */
struct fold {
    char *key; /* the description as text */
    json_object *item;
    struct names nodes, modules;
    UT_hash_handle hh;
};

/* A new fold's item is appended to `list`. */
static struct fold *find_fold(struct fold **folds, const struct node *node,
                              const struct peer *peers, json_object *list)
{
    struct fold *fold;
    auto_json json_object *item = json_object_new_object();
    status_describe(node, peers, item);
    json_set_text(item, "name", NULL);
    json_set_text(item, "module", NULL);
    const char *key = json_write(item);
    HASH_FIND_STR(*folds, key, fold);
    if (!fold) {
        fold = xcalloc(1, sizeof *fold);
        fold->key = xstrdup(key);
        fold->item = json_append(list, json_object_get(item));
        HASH_ADD_STR(*folds, key, fold);
    }
    return fold;
}

/* Nodes that are alike share an item, whose name and module are hostlists. */
static void describe_folded(const struct indexes *nodes, const struct peer *peers,
                            json_object *list)
{
    struct fold *folds = NULL, *plain_fold = NULL;
    int64_t now = clock_wall();
    array_each (index, nodes) {
        const struct node *node = &node_table()->nodes.at[*index];
        bool plain = is_plain(node, &peers[*index], now);
        struct fold *fold = plain && plain_fold ? plain_fold : find_fold(&folds, node, peers, list);
        plain_fold = plain ? fold : plain_fold;
        struct names *modules = &fold->modules;
        const char *module = node_table_module(node);
        names_add(&fold->nodes, node->name);
        if (module && !(modules->count && text_equal(modules->at[modules->count - 1], module)))
            names_add(modules, module);
    }
    struct fold *fold = folds;
    HASH_CLEAR(hh, folds);
    for (struct fold *next; fold; fold = next) {
        next = fold->hh.next;
        json_set_number(fold->item, "count", (int64_t)fold->nodes.count);
        json_set_hostlist(fold->item, "name", &fold->nodes);
        if (fold->modules.count)
            json_set_hostlist(fold->item, "module", &fold->modules);
        names_free(&fold->nodes);
        names_free(&fold->modules);
        free(fold->key);
        free(fold);
    }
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
            status_describe(&node_table()->nodes.at[*index], peers, json_append_object(list));
    status_findings(request, &nodes, peers, false, reply);
    free(nodes.at);
    request_answer(request, reply);
}
