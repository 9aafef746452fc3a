/* A large step is judged many times while its nodes report, and parsing its rows is most of the
 * cost. So its parts stay parsed, and in step with the store, until nobody has asked for a while.
 */
#include "base/clock.h"
#include "hub.h"

#define LEAST_NODES 128
#define MAX_PARTS 65536 /* unless they are one step's */
#define KEEP (5 * SECOND)

struct shelved {
    LIST_ENTRY(shelved) link;
    int64_t key, used_at;
    struct step_reports reports;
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
        step_reports_free(&step->reports);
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

bool shelf_lend(struct hub *hub, int64_t key, struct step_reports *reports)
{
    struct shelved *step = key ? find(hub, key) : NULL;
    if (!step)
        return false;
    step->used_at = clock_steady();
    *reports = (struct step_reports){.lent = true};
    array_each (report, &step->reports)
        if (array_push(reports))
            reports->at[reports->count - 1] = *report;
    return true;
}

void shelf_offer(struct hub *hub, int64_t key, struct step_reports *reports)
{
    if (!reports->count || reports->at[0].step.node_count < LEAST_NODES)
        return;
    struct shelved *step;
    size_t held = 0;
    LIST_FOREACH (step, &hub->shelf.steps, link)
        held += step->reports.count;
    if (held >= MAX_PARTS || !(step = malloc(sizeof *step)))
        return;
    *step = (struct shelved){.key = key, .reports = *reports, .places = json_object_new_object()};
    array_each (report, reports)
        json_set_number(step->places, report->node, report - reports->at);
    LIST_INSERT_HEAD(&hub->shelf.steps, step, link);
    timer_hasten(hub->shelf.timer, KEEP);
    shelf_lend(hub, key, reports);
}

void shelf_put(struct hub *hub, int64_t key, struct step_report *report)
{
    struct shelved *step = key ? find(hub, key) : NULL;
    if (!step)
        return;
    int64_t place = json_number(step->places, report->node, (int64_t)step->reports.count);
    if ((size_t)place == step->reports.count && !array_push(&step->reports)) {
        disown(step);
        return;
    }
    json_set_number(step->places, report->node, place);
    step_report_free(&step->reports.at[place]);
    step->reports.at[place] = *report;
    *report = (struct step_report){0};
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
