#include "hub/drain/script_queries.h"

#include "hub/cluster/node_query.h"
#include "hub/cluster/node_table.h"
#include "hub/core/service.h"
#include "hub/policy/job_scripts.h"
#include "hub/slurm/view.h"

#define ANSWER_DEADLINE (10 * SECOND)
/* A hold is dated when Slurm's reply comes, a little after the drain took effect. */
#define DRAIN_LATENCY (2 * SECOND)

struct pending {
    LIST_ENTRY(pending) link;
    char node[MAX_HOST_NAME + 1];
    struct script_query query;
    void (*answered)(void);
    struct node_query *node_query;
};

static LIST_HEAD(, pending) all_pending;

static void pending_free(struct pending *pending)
{
    LIST_REMOVE(pending, link);
    node_query_free(pending->node_query);
    free(pending);
}

static bool is_pending(const struct node *node)
{
    struct pending *pending;
    LIST_FOREACH (pending, &all_pending, link)
        if (text_equal(pending->node, node->name))
            return true;
    return false;
}

static void on_answer(void *context)
{
    struct pending *pending = context;
    struct node *node = cluster_find(node_table(), pending->node);
    json_object *answers = pending->node_query->answers;
    json_object *answer = json_length(answers) ? json_object_array_get_idx(answers, 0) : NULL;
    const char *failure = json_text(answer, "failure"), *error = json_text(answer, "error");
    if (node)
        job_scripts_record(node, &pending->query,
                           !answer   ? SCRIPTS_NO_ANSWER
                           : failure ? SCRIPTS_FAILED
                           : error   ? SCRIPTS_UNREADABLE
                                     : SCRIPTS_PASSED,
                           failure ? failure : error);
    pending->answered();
    pending_free(pending);
}

static const char *host_name(const struct node *node)
{
    json_object *hosts = json_member(slurm_view(), "hosts", json_type_object);
    if (hosts) {
        json_object_object_foreach (hosts, host, name) {
            if (text_equal(json_object_get_string(name), node->name))
                return host;
        }
    }
    return node->name;
}

static void send_query(struct node *node, const struct script_query *query, void (*answered)(void))
{
    struct pending *pending = calloc(1, sizeof *pending);
    if (!pending)
        return;
    *pending = (struct pending){.query = *query, .answered = answered};
    text_set(pending->node, node->name);
    LIST_INSERT_HEAD(&all_pending, pending, link);

    auto_json json_object *command = json_object_new_object();
    json_set_text(command, "type", "script-log");
    json_set_text(command, "log", json_text(slurm_view(), "slurmd_log"));
    json_set_text(command, "name", node->name);
    json_set_text(command, "host", host_name(node));
    /* A duration, because the node's clock may differ from the hub's. */
    json_set_number(command, "within", query->asked_at - query->hold_began + DRAIN_LATENCY);
    pending->node_query = node_query_begin(&(struct names){(char *[]){node->name}, 1}, command,
                                           ANSWER_DEADLINE, on_answer, pending);
    if (!pending->node_query)
        pending_free(pending);
}

void script_queries_send(int64_t now, void (*answered)(void))
{
    struct script_query query;
    array_each (node, &node_table()->nodes)
        if (node->hold.kind != HOLD_NONE && !is_pending(node) &&
            job_scripts_ask(node, hub_config(), now, &query))
            send_query(node, &query, answered);
}

void script_queries_close(void)
{
    for (struct pending *next, *pending = LIST_FIRST(&all_pending); pending; pending = next) {
        next = LIST_NEXT(pending, link);
        pending_free(pending);
    }
}
