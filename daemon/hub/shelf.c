/* A large step is judged many times while its nodes report, and parsing its rows is most of the
 * cost. So its parts stay parsed, and in step with the store, until nobody has asked for a while.
 */
#include "base/clock.h"
#include "hub.h"

#define LEAST_NODES 128
#define MOST_PARTS 65536 /* unless they are one step's */
#define KEEP (5 * SECOND)

struct shelved {
    LIST_ENTRY(shelved) link;
    int64_t key, used_at;
    struct parts parts;
    json_object *places; /* of each node in there */
};

static struct shelved *find(struct hub *hub, int64_t key)
{
    struct shelved *step;
    LIST_FOREACH (step, &hub->shelf.steps, link)
        if (step->key == key)
            return step;
    return NULL;
}

static void drop_unused(struct hub *hub, int64_t since)
{
    for (struct shelved *step = LIST_FIRST(&hub->shelf.steps), *next; step; step = next) {
        next = LIST_NEXT(step, link);
        if (step->used_at >= since)
            continue;
        LIST_REMOVE(step, link);
        parts_free(&step->parts);
        json_object_put(step->places);
        free(step);
    }
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct hub *hub = context;
    drop_unused(hub, clock_steady() - KEEP);
    if (!LIST_EMPTY(&hub->shelf.steps))
        timer_set(hub->shelf.timer, SECOND);
}

/* Its parts may still be on loan, so they go with the next sweep. */
static void disown(struct shelved *step)
{
    step->key = 0;
}

bool shelf_lend(struct hub *hub, int64_t key, struct parts *parts)
{
    struct shelved *step = key ? find(hub, key) : NULL;
    if (!step)
        return false;
    step->used_at = clock_steady();
    *parts = (struct parts){.lent = true};
    array_each (part, &step->parts)
        if (array_push(parts))
            parts->at[parts->count - 1] = *part;
    return true;
}

void shelf_offer(struct hub *hub, int64_t key, struct parts *parts)
{
    if (!parts->count || parts->at[0].step.node_count < LEAST_NODES)
        return;
    struct shelved *step;
    size_t held = 0;
    LIST_FOREACH (step, &hub->shelf.steps, link)
        held += step->parts.count;
    if (held >= MOST_PARTS || !(step = malloc(sizeof *step)))
        return;
    *step = (struct shelved){.key = key, .parts = *parts, .places = json_object_new_object()};
    array_each (part, parts)
        json_set_number(step->places, part->node, part - parts->at);
    LIST_INSERT_HEAD(&hub->shelf.steps, step, link);
    timer_hasten(hub->shelf.timer, KEEP);
    shelf_lend(hub, key, parts);
}

void shelf_put(struct hub *hub, int64_t key, struct part *part)
{
    struct shelved *step = key ? find(hub, key) : NULL;
    if (!step)
        return;
    int64_t place = json_number(step->places, part->node, (int64_t)step->parts.count);
    if ((size_t)place == step->parts.count && !array_push(&step->parts)) {
        disown(step);
        return;
    }
    json_set_number(step->places, part->node, place);
    part_free(&step->parts.at[place]);
    step->parts.at[place] = *part;
    *part = (struct part){0};
}

void shelf_clear(struct hub *hub)
{
    struct shelved *step;
    LIST_FOREACH (step, &hub->shelf.steps, link)
        disown(step);
}

void shelf_open(struct hub *hub)
{
    hub->shelf.timer = timer_new(&hub->service, on_timer, hub);
}

void shelf_close(struct hub *hub)
{
    drop_unused(hub, INT64_MAX);
    event_free(hub->shelf.timer);
}
