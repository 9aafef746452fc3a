/* Asks some nodes one question, and gathers their answers. Nothing of it is stored. */
#include "hub/cluster/node_query.h"

#include "base/clock.h"
#include "hub/cluster/node_session.h"
#include "hub/cluster/node_table.h"
#include "hub/core/service.h"
#include "hub/http/request.h"

static LIST_HEAD(, node_query) queries;
static int64_t last_id;

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void on_over(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct node_query *query = context;
    for (size_t i = 0; i < query->nodes.count; i++)
        if (!query->answered[i])
            names_add(&query->silent, query->nodes.at[i]);
    query->over = true;
    query->done(query->context);
}

struct node_query *node_query_begin(const struct names *nodes, json_object *command, int64_t limit,
                                    void (*done)(void *context), void *context)
{
    struct node_query *query = calloc(1, sizeof *query);
    if (!query)
        return NULL;
    last_id = max64(last_id + 1, clock_wall());
    *query = (struct node_query){.id = last_id,
                                 .done = done,
                                 .context = context,
                                 .answers = json_object_new_array(),
                                 .answered = calloc(nodes->count + 1, sizeof(bool)),
                                 .timer = evtimer_new(hub_service.base, on_over, query)};
    LIST_INSERT_HEAD(&queries, query, link);
    if (!query->answered || !query->timer) {
        node_query_free(query);
        return NULL;
    }
    json_set_number(command, "request", query->id);
    array_each (name, nodes) {
        struct node *node = cluster_find(node_table(), *name);
        if (node && names_add(&query->nodes, *name) == 0)
            node_send_command(node, json_object_get(command));
    }
    array_sort(&query->nodes, compare_names);
    timer_set(query->timer, query->nodes.count ? limit + (int64_t)query->nodes.count / 2 : 0);
    return query;
}

void node_query_free(struct node_query *query)
{
    if (!query)
        return;
    LIST_REMOVE(query, link);
    if (query->timer)
        event_free(query->timer);
    names_free(&query->nodes);
    names_free(&query->silent);
    json_drop(&query->answers);
    free(query->answered);
    free(query);
}

void node_query_take_answer(json_object *answer)
{
    const struct node *node = node_table_find(text_or(json_text(answer, "node"), ""));
    const char *name = node ? node->name : "";
    struct node_query *query;
    LIST_FOREACH (query, &queries, link) {
        bool wanted =
            query->id == json_number(answer, "request", 0) && !query->over && query->nodes.count;
        char **found =
            wanted ? bsearch(&name, query->nodes.at, query->nodes.count, sizeof name, compare_names)
                   : NULL;
        if (!found || query->answered[found - query->nodes.at])
            continue;
        query->answered[found - query->nodes.at] = true;
        json_set_text(answer, "node", name);
        json_append(query->answers, json_object_get(answer));
        if (json_length(query->answers) == query->nodes.count)
            timer_set(query->timer, 0);
    }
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
                                          json_object *command, int64_t limit)
{
    if (!request->context) {
        request->context = node_query_begin(nodes, command, limit, wake_request, request);
        request->free_context = free_query;
    }
    struct node_query *query = request->context;
    if (query && query->over)
        return query;
    if (!query || !request_wait(request, TOPIC_OWN, MINUTE))
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE,
                       "the hub could not ask the job's nodes");
    return NULL;
}

int64_t node_query_last_id(void)
{
    return last_id;
}
