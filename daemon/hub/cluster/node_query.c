/* Sends one command to some nodes, and gathers their answers. Nothing of it is stored. */
#include "hub/cluster/node_query.h"

#include "base/clock.h"
#include "hub/cluster/node_session.h"
#include "hub/cluster/node_table.h"
#include "hub/core/service.h"

/* A query in progress. It begins with the part that callers see. */
struct pending_query {
    struct node_query query;
    LIST_ENTRY(pending_query) link;
    int64_t id, limit, deadline;
    bool over;
    bool *answered; /* for each of query.nodes */
    struct event *timer;
    void (*done)(void *context);
    void *context;
};

static LIST_HEAD(, pending_query) all_pending;
static int64_t last_id;

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void on_over(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct pending_query *pending = context;
    struct node_query *query = &pending->query;
    for (size_t i = 0; i < query->nodes.count; i++)
        if (!pending->answered[i])
            names_add(&query->silent, query->nodes.at[i]);
    pending->over = true;
    pending->done(pending->context);
}

struct node_query *node_query_begin(const struct names *nodes, const struct node_command *command,
                                    int64_t limit, void (*done)(void *context), void *context)
{
    struct pending_query *pending = xcalloc(1, sizeof *pending);
    struct node_command numbered = *command;
    numbered.request = last_id = max64(last_id + 1, clock_wall());
    *pending =
        (struct pending_query){.id = last_id,
                               .limit = limit,
                               .done = done,
                               .context = context,
                               .answered = xcalloc(nodes->count, sizeof(bool)),
                               .timer = xalloc(evtimer_new(hub_service.base, on_over, pending))};
    LIST_INSERT_HEAD(&all_pending, pending, link);
    struct names *asked = &pending->query.nodes;
    auto_json json_object *encoded = codec_encode(&node_command_schema, &numbered);
    array_each (name, nodes) {
        struct node *node = cluster_find(node_table(), *name);
        if (!node)
            continue;
        names_add(asked, *name);
        node_send_encoded(node, encoded);
    }
    array_sort(asked, compare_names);
    int64_t longest = asked->count ? limit + (int64_t)asked->count / 2 : 0;
    pending->deadline = clock_steady() + longest;
    timer_set(pending->timer, longest);
    return &pending->query;
}

void node_query_free(struct node_query *query)
{
    struct pending_query *pending = (struct pending_query *)query;
    if (!query)
        return;
    LIST_REMOVE(pending, link);
    event_free(pending->timer);
    names_free(&query->nodes);
    names_free(&query->silent);
    array_each (answer, &query->answers)
        node_answer_free(answer);
    free(query->answers.at);
    free(pending->answered);
    free(pending);
}

/* Whether the node has answered; NULL if it was not asked. */
static bool *answered_flag(const struct pending_query *pending, const char *name)
{
    const struct names *nodes = &pending->query.nodes;
    char **found =
        nodes->count ? bsearch(&name, nodes->at, nodes->count, sizeof name, compare_names) : NULL;
    return found ? &pending->answered[found - nodes->at] : NULL;
}

bool node_query_awaits(const struct node_query *query, const char *node)
{
    const bool *answered = answered_flag((const struct pending_query *)query, node);
    return answered && !*answered;
}

void node_query_take_answer(struct node_answer *answer)
{
    const struct node *node = node_table_find(text_or(answer->node, ""));
    struct pending_query *pending;
    LIST_FOREACH (pending, &all_pending, link)
        if (pending->id == answer->request)
            break;
    bool *answered = node && pending && !pending->over ? answered_flag(pending, node->name) : NULL;
    if (!answered || *answered)
        return;
    struct node_query *query = &pending->query;
    *answered = true;
    text_replace(&answer->node, node->name);
    *array_push(&query->answers) = *answer;
    *answer = (struct node_answer){0};
    size_t missing = query->nodes.count - query->answers.count;
    int64_t longest = missing ? pending->limit + (int64_t)missing / 2 : 0;
    timer_set(pending->timer, min64(longest, pending->deadline - clock_steady()));
}

static void wake_request(void *request)
{
    request_wake(request);
}

static void free_query(void *query)
{
    node_query_free(query);
}

struct node_query *node_query_for_request(struct request *request, const struct names *nodes,
                                          const struct node_command *command, int64_t limit)
{
    if (!request->context) {
        request->context = node_query_begin(nodes, command, limit, wake_request, request);
        request->free_context = free_query;
    }
    struct pending_query *pending = request->context;
    if (pending->over)
        return &pending->query;
    if (!request_wait(request, TOPIC_OWN, MINUTE))
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE,
                       "the hub could not ask the job's nodes");
    return NULL;
}

int64_t node_query_last_id(void)
{
    return last_id;
}
