/* Keeps one COMMAND_SCRIPT_LOG in flight for each held node that needs one. */
#include "hub/drain/script_queries.h"

#include "hub/cluster/node_query.h"
#include "hub/cluster/node_table.h"
#include "hub/core/service.h"
#include "hub/drain/controller.h"
#include "hub/policy/job_scripts.h"
#include "hub/slurm/view.h"

#define ANSWER_DEADLINE (10 * SECOND)
/* A hold is dated when Slurm's reply comes, a little after the drain took effect. */
#define DRAIN_LATENCY (2 * SECOND)

struct pending {
    LIST_ENTRY(pending) link;
    char node[MAX_HOST_NAME + 1];
    struct script_query query;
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
    const struct node_answer *answer = pending->node_query->answers.at;
    const char *failure = answer ? answer->failure : NULL, *error = answer ? answer->error : NULL;
    if (node)
        job_scripts_record(node, &pending->query,
                           !answer   ? SCRIPTS_NO_ANSWER
                           : failure ? SCRIPTS_FAILED
                           : error   ? SCRIPTS_UNREADABLE
                                     : SCRIPTS_PASSED,
                           failure ? failure : error);
    drain_schedule(0);
    pending_free(pending);
}

static void send_query(struct node *node, const struct script_query *query)
{
    struct pending *pending = xcalloc(1, sizeof *pending);
    pending->query = *query;
    text_set(pending->node, node->name);
    LIST_INSERT_HEAD(&all_pending, pending, link);

    struct node_command command = {
        COMMAND_SCRIPT_LOG,
        .script_log = {.log = slurm_view()->settings.slurmd_log,
                       .name = node->name,
                       .host = (char *)slurm_view_host_of(slurm_view(), node->name),
                       .within = query->asked_at - query->hold_began + DRAIN_LATENCY}};
    pending->node_query = node_query_begin(&(struct names){(char *[]){node->name}, 1}, &command,
                                           ANSWER_DEADLINE, on_answer, pending);
}

void script_queries_send(int64_t now)
{
    struct script_query query;
    array_each (node, &node_table()->nodes)
        if (node->hold.kind != HOLD_NONE && !is_pending(node) &&
            job_scripts_ask(node, hub_config(), now, &query))
            send_query(node, &query);
}

void script_queries_close(void)
{
    for (struct pending *next, *pending = LIST_FIRST(&all_pending); pending; pending = next) {
        next = LIST_NEXT(pending, link);
        pending_free(pending);
    }
}
