/* Asks some nodes one question, and gathers their answers. Nothing of it is stored. */
#include <microhttpd.h>

#include "base/clock.h"
#include "hub.h"

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void on_over(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct canvass *canvass = context;
    for (size_t i = 0; i < canvass->nodes.count; i++)
        if (!canvass->answered[i])
            names_add(&canvass->silent, canvass->nodes.at[i]);
    canvass->over = true;
    canvass->done(canvass->context);
}

struct canvass *canvass_begin(struct hub *hub, const struct names *nodes, json_object *order,
                              int64_t limit, void (*done)(void *context), void *context)
{
    struct canvass *canvass = calloc(1, sizeof *canvass);
    if (!canvass)
        return NULL;
    hub->canvass_id = max64(hub->canvass_id + 1, clock_wall());
    *canvass = (struct canvass){.id = hub->canvass_id,
                                .done = done,
                                .context = context,
                                .answers = json_object_new_array(),
                                .answered = calloc(nodes->count + 1, sizeof(bool)),
                                .timer = evtimer_new(hub->service.base, on_over, canvass)};
    LIST_INSERT_HEAD(&hub->canvasses, canvass, link);
    if (!canvass->answered || !canvass->timer) {
        canvass_free(canvass);
        return NULL;
    }
    json_set_number(order, "request", canvass->id);
    array_each (name, nodes) {
        struct node *node = cluster_find(&hub->cluster, *name);
        if (node && names_add(&canvass->nodes, *name) == 0)
            roster_order(node, json_object_get(order));
    }
    array_sort(&canvass->nodes, compare_names);
    timer_set(canvass->timer, canvass->nodes.count ? limit + (int64_t)canvass->nodes.count / 2 : 0);
    return canvass;
}

void canvass_free(struct canvass *canvass)
{
    if (!canvass)
        return;
    LIST_REMOVE(canvass, link);
    if (canvass->timer)
        event_free(canvass->timer);
    names_free(&canvass->nodes);
    names_free(&canvass->silent);
    json_drop(&canvass->answers);
    free(canvass->answered);
    free(canvass);
}

static void wake(void *context)
{
    struct request *request = context;
    if (request->suspended)
        request_wake(request);
}

bool request_canvass_node(struct request *request, const struct node *node, const char *type,
                          int64_t limit)
{
    if (!request->canvass) {
        auto_json json_object *order = json_object_new_object();
        json_set_text(order, "type", type);
        request->canvass =
            canvass_begin(request->hub, &(struct names){(char *[]){(char *)node->name}, 1}, order,
                          limit, wake, request);
    }
    return request_canvass(request, &(struct inquiry){0}, type, limit);
}

bool request_canvass(struct request *request, const struct inquiry *inquiry, const char *type,
                     int64_t limit)
{
    if (!request->canvass) {
        auto_names struct names nodes = {0};
        auto_json json_object *order = inquiry_order(inquiry, type, &nodes);
        request->canvass = canvass_begin(request->hub, &nodes, order, limit, wake, request);
    }
    if (request->canvass && request->canvass->over)
        return true;
    if (!request->canvass || !request_wait(request, TOPIC_OWN, MINUTE))
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE,
                       "the hub could not ask the job's nodes");
    return false;
}

void serve_answer(struct request *request)
{
    struct hub *hub = request->hub;
    const struct node *node = roster_find(hub, text_or(json_text(request->body, "node"), ""));
    const char *name = node ? node->name : "";
    struct canvass *canvass;
    LIST_FOREACH (canvass, &hub->canvasses, link) {
        bool wanted = canvass->id == json_number(request->body, "request", 0) && !canvass->over &&
                      canvass->nodes.count;
        char **found = wanted ? bsearch(&name, canvass->nodes.at, canvass->nodes.count, sizeof name,
                                        compare_names)
                              : NULL;
        if (!found || canvass->answered[found - canvass->nodes.at])
            continue;
        canvass->answered[found - canvass->nodes.at] = true;
        json_set_text(request->body, "node", name);
        json_append(canvass->answers, json_object_get(request->body));
        if (json_length(canvass->answers) == canvass->nodes.count)
            timer_set(canvass->timer, 0);
    }
    request_answer(request, json_object_new_object());
}
