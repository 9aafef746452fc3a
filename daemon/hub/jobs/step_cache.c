/* A large step is judged many times while its nodes report, and parsing its rows is most of the
 * cost. So its parts stay parsed, and in step with the store, until nobody has asked for a while.
 */
#include "hub/jobs/step_cache.h"

#include <sys/queue.h>

#include "base/clock.h"
#include "hub/core/service.h"
#include "hub/db/db.h"

#define LEAST_NODES 128
#define MAX_PARTS 65536 /* unless they are one step's */
#define KEEP (5 * SECOND)

struct cached_step {
    LIST_ENTRY(cached_step) link;
    int64_t key, used_at;
    struct step_reports reports;
    json_object *places; /* of each node in there */
};

static struct {
    struct event *timer;
    LIST_HEAD(, cached_step) steps;
} cache;

static struct cached_step *find(int64_t key)
{
    struct cached_step *step;
    LIST_FOREACH (step, &cache.steps, link)
        if (step->key == key)
            return step;
    return NULL;
}

static void drop_unused(int64_t since)
{
    for (struct cached_step *step = LIST_FIRST(&cache.steps), *next; step; step = next) {
        next = LIST_NEXT(step, link);
        if (step->used_at >= since)
            continue;
        LIST_REMOVE(step, link);
        step_reports_free(&step->reports);
        json_object_put(step->places);
        free(step);
    }
}

static void on_timer(void)
{
    drop_unused(clock_steady() - KEEP);
    if (!LIST_EMPTY(&cache.steps))
        timer_set(cache.timer, SECOND);
}

/* Its parts may still be on loan, so they go with the next sweep. */
static void disown(struct cached_step *step)
{
    step->key = 0;
}

bool step_cache_lend(int64_t key, struct step_reports *reports)
{
    struct cached_step *step = key ? find(key) : NULL;
    if (!step)
        return false;
    step->used_at = clock_steady();
    *reports = (struct step_reports){.lent = true};
    array_each (report, &step->reports)
        if (array_push(reports))
            reports->at[reports->count - 1] = *report;
    return true;
}

void step_cache_offer(int64_t key, struct step_reports *reports)
{
    if (!reports->count || reports->at[0].step.node_count < LEAST_NODES)
        return;
    struct cached_step *step;
    size_t held = 0;
    LIST_FOREACH (step, &cache.steps, link)
        held += step->reports.count;
    if (held >= MAX_PARTS || !(step = malloc(sizeof *step)))
        return;
    *step =
        (struct cached_step){.key = key, .reports = *reports, .places = json_object_new_object()};
    array_each (report, reports)
        json_set_number(step->places, report->node, report - reports->at);
    LIST_INSERT_HEAD(&cache.steps, step, link);
    timer_hasten(cache.timer, KEEP);
    step_cache_lend(key, reports);
}

void step_cache_put(int64_t key, struct step_report *report)
{
    struct cached_step *step = key ? find(key) : NULL;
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

static void step_cache_clear(void)
{
    struct cached_step *step;
    LIST_FOREACH (step, &cache.steps, link)
        disown(step);
}

void step_cache_open(void)
{
    cache.timer = hub_timer(on_timer);
    db_on_rollback(step_cache_clear);
}

void step_cache_close(void)
{
    drop_unused(INT64_MAX);
    event_free(cache.timer);
}
