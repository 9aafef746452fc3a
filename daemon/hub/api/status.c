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

void status_describe(const struct node *node, const struct peer *peers, struct node_row *row)
{
    bool odd = peers[node - node_table()->nodes.at].odd;
    text_replace(&row->name, node->name);
    text_replace(&row->module, node_table_module(node));
    text_replace(&row->health, status_health(node, odd));
    row->drained = node->drained;
    row->down = node->down;
    row->absent = node->absent;
    text_replace(&row->reason, node->owner == OWNER_NONE ? NULL : node->reason);
    row->would_drain = node_would_drain(node);
    row->muted = clock_wall() < node->hold.muted_until;
    array_each (finding, &node->findings)
        names_add(&row->codes, finding->code);
    if (odd)
        names_add(&row->codes, CODE_NODE_ODD_ONE_OUT);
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
                     const struct peer *peers, bool alone, struct status_summary *summary)
{
    auto_findings struct findings wide = {0};
    struct findings findings = {0};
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
    text_replace(&summary->drain, drain_mode_names[hub_config()->drain]);
    summary->findings = findings;
}

/* Whether status_describe() gives only what is usual, beside the names. */
static bool is_plain(const struct node *node, const struct peer *peer, int64_t now)
{
    return node_counts(node) && !node->findings.count && node->owner == OWNER_NONE &&
           node->hold.kind == HOLD_NONE && now >= node->hold.muted_until && !peer->odd;
}

/* Nodes whose descriptions are equal apart from their names. */
struct fold {
    char *key;  /* the description as text */
    size_t row; /* its index in the reply */
    struct names nodes, modules;
    UT_hash_handle hh;
};

/* A new fold's row is appended to the reply. */
static struct fold *find_fold(struct fold **folds, const struct node *node,
                              const struct peer *peers, struct status_reply *reply)
{
    struct fold *fold;
    SCOPED(node_row, row);
    status_describe(node, peers, &row);
    text_replace(&row.name, NULL);
    text_replace(&row.module, NULL);
    auto_free char *key = codec_print(&node_row_schema, &row);
    HASH_FIND_STR(*folds, key, fold);
    if (!fold) {
        fold = xcalloc(1, sizeof *fold);
        fold->key = xstrdup(key);
        fold->row = reply->nodes.count;
        *array_push(&reply->nodes) = row;
        row = (struct node_row){0};
        HASH_ADD_STR(*folds, key, fold);
    }
    return fold;
}

/* Nodes that are alike share a row, whose name and module are hostlists. */
static void describe_folded(const struct indexes *nodes, const struct peer *peers,
                            struct status_reply *reply)
{
    struct fold *folds = NULL, *plain_fold = NULL;
    int64_t now = clock_wall();
    array_each (index, nodes) {
        const struct node *node = &node_table()->nodes.at[*index];
        bool plain = is_plain(node, &peers[*index], now);
        struct fold *fold =
            plain && plain_fold ? plain_fold : find_fold(&folds, node, peers, reply);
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
        struct node_row *row = &reply->nodes.at[fold->row];
        next = fold->hh.next;
        row->count = (int64_t)fold->nodes.count;
        row->name = hostlist_fold(&fold->nodes);
        if (fold->modules.count)
            row->module = hostlist_fold(&fold->modules);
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
    SCOPED(status_reply, reply);
    auto_free struct peer *peers = outliers_find();
    if (request_argument(request, "fold"))
        describe_folded(&nodes, peers, &reply);
    else
        array_each (index, &nodes)
            status_describe(&node_table()->nodes.at[*index], peers, array_push(&reply.nodes));
    status_findings(request, &nodes, peers, false, &reply.summary);
    free(nodes.at);
    request_answer(request, codec_encode(&status_reply_schema, &reply));
}
