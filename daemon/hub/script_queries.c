#include "script_queries.h"

#include "hub/policy/job_scripts.h"

#define ANSWER_DEADLINE (10 * SECOND)
/* A hold is dated when Slurm's reply comes, a little after the drain took effect. */
#define DRAIN_LATENCY (2 * SECOND)

struct pending {
    LIST_ENTRY(pending) link;
    struct hub *hub;
    char node[MAX_HOST_NAME + 1];
    struct script_query query;
    struct canvass *canvass;
};

static LIST_HEAD(, pending) all_pending;

static void pending_free(struct pending *pending)
{
    LIST_REMOVE(pending, link);
    canvass_free(pending->canvass);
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
    struct node *node = cluster_find(&pending->hub->cluster, pending->node);
    json_object *answers = pending->canvass->answers;
    json_object *answer = json_length(answers) ? json_object_array_get_idx(answers, 0) : NULL;
    const char *failure = json_text(answer, "failure"), *error = json_text(answer, "error");
    if (node)
        job_scripts_record(node, &pending->query,
                           !answer   ? SCRIPTS_NO_ANSWER
                           : failure ? SCRIPTS_FAILED
                           : error   ? SCRIPTS_UNREADABLE
                                     : SCRIPTS_PASSED,
                           failure ? failure : error);
    timer_hasten(pending->hub->drainer.timer, 0);
    pending_free(pending);
}

static const char *host_name(const struct hub *hub, const struct node *node)
{
    json_object *hosts = json_member(hub->view, "hosts", json_type_object);
    if (hosts) {
        json_object_object_foreach (hosts, host, name) {
            if (text_equal(json_object_get_string(name), node->name))
                return host;
        }
    }
    return node->name;
}

static void send_query(struct hub *hub, struct node *node, const struct script_query *query)
{
    struct pending *pending = calloc(1, sizeof *pending);
    if (!pending)
        return;
    *pending = (struct pending){.hub = hub, .query = *query};
    text_set(pending->node, node->name);
    LIST_INSERT_HEAD(&all_pending, pending, link);

    auto_json json_object *order = json_object_new_object();
    json_set_text(order, "type", "script-log");
    json_set_text(order, "log", json_text(hub->view, "slurmd_log"));
    json_set_text(order, "name", node->name);
    json_set_text(order, "host", host_name(hub, node));
    /* A duration, because the node's clock may differ from the hub's. */
    json_set_number(order, "within", query->asked_at - query->hold_began + DRAIN_LATENCY);
    pending->canvass = canvass_begin(hub, &(struct names){(char *[]){node->name}, 1}, order,
                                     ANSWER_DEADLINE, on_answer, pending);
    if (!pending->canvass)
        pending_free(pending);
}

void script_queries_send(struct hub *hub, int64_t now)
{
    struct script_query query;
    array_each (node, &hub->cluster.nodes)
        if (node->hold.kind != HOLD_NONE && !is_pending(node) &&
            job_scripts_ask(node, &hub->service.config, now, &query))
            send_query(hub, node, &query);
}

void script_queries_close(void)
{
    for (struct pending *next, *pending = LIST_FIRST(&all_pending); pending; pending = next) {
        next = LIST_NEXT(pending, link);
        pending_free(pending);
    }
}
