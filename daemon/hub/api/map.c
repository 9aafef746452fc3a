/* GET /v1/map: what `status` says, compacted for the web page. */
#include "base/clock.h"
#include "hub/api/node_select.h"
#include "hub/api/routes.h"
#include "hub/api/status.h"
#include "hub/cluster/node_table.h"
#include "hub/cluster/outliers.h"
#include "hub/http/request.h"

/* Each answer says when to ask again, so that all open pages together take a fiftieth of the hub's
 * time. */
#define POLL_FACTOR 50
#define MIN_POLL_DELAY (2 * SECOND)
#define MAX_POLL_DELAY MINUTE

static int64_t busy_until;

static void explain(const struct node *node, bool odd, struct buf *why)
{
    auto_names struct names node_codes = {0};
    array_each (finding, &node->findings)
        names_add(&node_codes, finding->code);
    if (odd)
        names_add(&node_codes, CODE_NODE_ODD_ONE_OUT);
    node_reason_write(node->owner == OWNER_NONE ? NULL : node->reason, &node_codes, why);
}

/* Neighbours that are alike share a run. */
static void add_node(json_object *runs, const struct node *node, bool odd)
{
    auto_buf struct buf why = {0};
    explain(node, odd, &why);
    const char *const names[] = {"health", "state", "why"};
    const char *texts[] = {status_health(node, odd), node_state_name(node_state_of(node)),
                           buf_text(&why)};
    size_t count = json_length(runs), same = 0;
    json_object *run = count ? json_object_array_get_idx(runs, count - 1) : NULL;
    while (same < COUNT(names) && text_equal(json_text(run, names[same]), texts[same]))
        same++;
    if (same < COUNT(names)) {
        run = json_append_object(runs);
        json_set_list(run, "nodes");
        for (size_t i = 0; i < COUNT(names); i++)
            json_set_text(run, names[i], texts[i]);
    }
    json_append(json_list(run, "nodes"), json_object_new_string(node->name));
}

static json_object *add_module(const struct cluster *cluster, size_t module, json_object *list)
{
    json_object *item = json_append_object(list);
    size_t above = module == NO_MODULE ? NO_MODULE : module_above(cluster, module);
    json_set_text(item, "name", module == NO_MODULE ? NULL : cluster->modules.at[module].name.text);
    json_set_text(item, "above", above == NO_MODULE ? NULL : cluster->modules.at[above].name.text);
    return json_set_list(item, "runs");
}

static int64_t next_poll_delay(int64_t began)
{
    int64_t now = clock_steady(), pause = POLL_FACTOR * (now - began);
    busy_until = min64(max64(busy_until, now) + pause, now + MAX_POLL_DELAY);
    return max64(busy_until - now, MIN_POLL_DELAY);
}

void serve_map(struct request *request)
{
    const struct cluster *cluster = node_table();
    struct indexes nodes = {0};
    int64_t began = clock_steady();
    if (!node_select(request, request_argument(request, "of"), &nodes))
        return;
    json_object *reply = json_object_new_object(), *list = json_set_list(reply, "modules");
    auto_free struct peer *peers = outliers_find();
    /* By module, and last for the nodes in none. */
    auto_free json_object **runs = xcalloc(cluster->modules.count + 1, sizeof(json_object *));
    for (size_t i = 0; i < nodes.count; i++) {
        const struct node *node = &cluster->nodes.at[nodes.at[i]];
        size_t slot = node->module == NO_MODULE ? cluster->modules.count : node->module;
        if (!runs[slot])
            runs[slot] = add_module(cluster, node->module, list);
        add_node(runs[slot], node, peers[nodes.at[i]].odd);
    }
    SCOPED(status_summary, summary);
    status_findings(request, &nodes, peers, false, &summary);
    codec_encode_into(&status_summary_schema, &summary, reply);
    free(nodes.at);
    json_set_number(reply, "again", next_poll_delay(began));
    request_answer(request, reply);
}
