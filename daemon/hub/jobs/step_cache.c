/* A large step is judged many times while its nodes report, and parsing its rows is most of the
 * cost. So its reports stay parsed, and consistent with the database, until they go unused. */
#include "hub/jobs/step_cache.h"

#include <sys/queue.h>

#include "base/clock.h"
#include "base/map.h"
#include "hub/core/service.h"
#include "hub/db/db.h"

#define MIN_NODES 128
#define MAX_REPORTS 65536 /* one step alone may have more */
#define KEEP (5 * SECOND)

struct cached_report {
    struct step_report report;
    UT_hash_handle hh;
};

struct cached_step {
    LIST_ENTRY(cached_step) link;
    int64_t key, used_at;
    struct cached_report *reports; /* by node */
};

static struct {
    struct event *timer;
    LIST_HEAD(, cached_step) steps;
} cache;

static struct cached_step *find(int64_t key)
{
    struct cached_step *step;
    LIST_FOREACH (step, &cache.steps, link)
        if (key && step->key == key)
            return step;
    return NULL;
}

static void cached_step_free(struct cached_step *step)
{
    struct cached_report *cached = step->reports;
    HASH_CLEAR(hh, step->reports);
    for (struct cached_report *next; cached; cached = next) {
        next = cached->hh.next;
        step_report_free(&cached->report);
        free(cached);
    }
    LIST_REMOVE(step, link);
    free(step);
}

static void evict_unused(int64_t since)
{
    for (struct cached_step *step = LIST_FIRST(&cache.steps), *next; step; step = next) {
        next = LIST_NEXT(step, link);
        if (step->used_at < since)
            cached_step_free(step);
    }
}

static void on_timer(void)
{
    evict_unused(clock_steady() - KEEP);
    if (!LIST_EMPTY(&cache.steps))
        timer_set(cache.timer, SECOND);
}

static void take_report(struct cached_step *step, struct step_report *report)
{
    struct cached_report *cached;
    HASH_FIND_STR(step->reports, report->node, cached);
    if (cached) {
        step_report_free(&cached->report);
        cached->report = *report;
    } else {
        cached = xcalloc(1, sizeof *cached);
        cached->report = *report;
        HASH_ADD_STR(step->reports, report.node, cached);
    }
    *report = (struct step_report){0};
}

bool step_cache_lend(int64_t key, struct step_reports *reports)
{
    struct cached_step *step = find(key);
    if (!step)
        return false;
    step->used_at = clock_steady();
    *reports = (struct step_reports){xcalloc(HASH_COUNT(step->reports), sizeof *reports->at),
                                     .borrowed = true};
    for (const struct cached_report *cached = step->reports; cached; cached = cached->hh.next)
        reports->at[reports->count++] = cached->report;
    return true;
}

void step_cache_offer(int64_t key, struct step_reports *reports)
{
    if (!reports->count || reports->at[0].step.node_count < MIN_NODES)
        return;
    struct cached_step *step;
    size_t held = 0;
    LIST_FOREACH (step, &cache.steps, link)
        held += HASH_COUNT(step->reports);
    if (held >= MAX_REPORTS)
        return;
    step = xcalloc(1, sizeof *step);
    step->key = key;
    array_each (report, reports)
        take_report(step, report);
    step_reports_free(reports);
    LIST_INSERT_HEAD(&cache.steps, step, link);
    timer_hasten(cache.timer, KEEP);
    step_cache_lend(key, reports);
}

void step_cache_put(int64_t key, struct step_report *report)
{
    struct cached_step *step = find(key);
    if (step)
        take_report(step, report);
}

/* The reports may still be lent, so the timer frees them later. */
static void invalidate(void)
{
    struct cached_step *step;
    LIST_FOREACH (step, &cache.steps, link)
        step->key = 0;
}

void step_cache_open(void)
{
    cache.timer = hub_timer(on_timer);
    db_on_rollback(invalidate);
}

void step_cache_close(void)
{
    evict_unused(INT64_MAX);
    event_free(cache.timer);
}
