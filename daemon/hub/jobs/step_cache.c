/* A large step is judged many times while its nodes report, and parsing its rows is most of the
 * cost. So its reports stay parsed, and consistent with the database, until they go unused. */
#include "hub/jobs/step_cache.h"

#include <malloc.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/map.h"
#include "hub/core/service.h"
#include "hub/db/db.h"
#include "hub/db/steps.h"
#include "hub/jobs/shared_report.h"

#define MIN_NODES 128
#define TRIM_AFTER 4096   /* reports that are evicted at once */
#define SLICE 128         /* reports */
#define MAX_REPORTS 65536 /* one step alone may have more */
#define KEEP (8 * SECOND) /* longer than an ended step waits for its outcome */

/* Where a node's report is in its step's array. */
struct position {
    UT_hash_handle hh;
    size_t index;
    char node[];
};

struct cached_step {
    LIST_ENTRY(cached_step) link;
    int64_t key, used_at;
    bool complete; /* the database has no reports of other nodes */
    struct step_reports reports;
    size_t capacity, sorted; /* how many reports fit, and how many are known to be in order */
    struct position *positions;
    struct report_cursor preloaded;
    struct step_report original; /* see shared_report.h */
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
    struct position *position = step->positions;
    HASH_CLEAR(hh, step->positions);
    for (struct position *next; position; position = next) {
        next = position->hh.next;
        free(position);
    }
    array_each (report, &step->reports)
        shared_report_free(report, &step->original);
    free(step->reports.at);
    step_report_free(&step->original);
    free(step->preloaded.world);
    free(step->preloaded.node);
    LIST_REMOVE(step, link);
    free(step);
}

/* Returns the number of reports evicted. */
static size_t evict_unused(int64_t since)
{
    size_t count = 0;
    for (struct cached_step *step = LIST_FIRST(&cache.steps), *next; step; step = next) {
        next = LIST_NEXT(step, link);
        if (step->used_at >= since)
            continue;
        count += step->reports.count;
        cached_step_free(step);
    }
    return count;
}

static void on_timer(void)
{
    if (evict_unused(clock_steady() - KEEP) >= TRIM_AFTER)
        malloc_trim(0);
    if (!LIST_EMPTY(&cache.steps))
        timer_set(cache.timer, SECOND);
}

/* An empty entry for the step of this report. NULL if the step is small, or the cache is full. */
static struct cached_step *add_step(int64_t key, const struct step_report *report)
{
    struct cached_step *step;
    size_t held = 0;
    if (report->step.node_count < MIN_NODES)
        return NULL;
    LIST_FOREACH (step, &cache.steps, link)
        held += step->reports.count;
    if (held >= MAX_REPORTS)
        return NULL;
    step = xcalloc(1, sizeof *step);
    step->key = key;
    codec_copy(&step_report_schema, &step->original, report);
    LIST_INSERT_HEAD(&cache.steps, step, link);
    timer_hasten(cache.timer, KEEP);
    return step;
}

static struct position *position_of(const struct cached_step *step, const char *node)
{
    struct position *position;
    HASH_FIND_STR(step->positions, node, position);
    return position;
}

/* Room is made for all of the step's nodes at once, since growing would copy megabytes. */
static struct position *add_position(struct cached_step *step, const struct step_report *report)
{
    struct step_reports *reports = &step->reports;
    size_t length = strlen(report->node);
    if (reports->count == step->capacity) {
        step->capacity = (size_t)max64(min64(report->step.node_count, MAX_REPORTS),
                                       2 * (int64_t)step->capacity + 1);
        reports->at = xalloc(reallocarray(reports->at, step->capacity, sizeof *reports->at));
    }
    struct position *position = xcalloc(1, sizeof *position + length + 1);
    memcpy(position->node, report->node, length);
    position->index = reports->count++;
    HASH_ADD_KEYPTR(hh, step->positions, position->node, length, position);
    return position;
}

static void take_report(struct cached_step *step, struct step_report *report)
{
    struct position *position = position_of(step, report->node);
    if (position) {
        struct step_report *old = &step->reports.at[position->index];
        if (old->step.node_index != report->step.node_index)
            step->sorted = 0;
        shared_report_free(old, &step->original);
    } else {
        position = add_position(step, report);
    }
    shared_report_share(report, &step->original);
    step->reports.at[position->index] = *report;
    if (report->ended)
        step->used_at = clock_steady();
    *report = (struct step_report){0};
}

static void take_remaining(struct cached_step *step, struct step_reports *reports)
{
    array_each (report, reports)
        take_report(step, report);
    step_reports_free(reports);
    step->complete = true;
}

static bool is_cached(const char *node, void *step)
{
    return position_of(step, node);
}

static int compare_node_index(const void *a, const void *b)
{
    int64_t first = ((const struct step_report *)a)->step.node_index;
    int64_t second = ((const struct step_report *)b)->step.node_index;
    return (first > second) - (first < second);
}

static void sort(struct cached_step *step)
{
    struct step_reports *reports = &step->reports;
    size_t next = step->sorted ? step->sorted : 1;
    while (next < reports->count &&
           compare_node_index(&reports->at[next - 1], &reports->at[next]) <= 0)
        next++;
    step->sorted = reports->count;
    if (next >= reports->count)
        return;
    array_sort(reports, compare_node_index);
    for (size_t i = 0; i < reports->count; i++) {
        struct position *position = position_of(step, reports->at[i].node);
        if (position)
            position->index = i;
    }
}

void step_cache_load(int64_t key, struct step_reports *reports)
{
    struct cached_step *step = find(key);
    if (!step || !step->complete) {
        db_reports_load_except(key, step ? is_cached : NULL, step, reports);
        if (!step && !(reports->count && (step = add_step(key, reports->at)))) {
            array_sort(reports, compare_node_index);
            return;
        }
        take_remaining(step, reports);
    }
    sort(step);
    step->used_at = clock_steady();
    *reports = (struct step_reports){step->reports.at, step->reports.count, .borrowed = true};
}

bool step_cache_preload(int64_t key)
{
    struct cached_step *step = find(key);
    if (step && step->complete)
        return true;
    CLEANUP(step_reports_free) struct step_reports reports = {0};
    struct report_cursor first = {0};
    bool more = db_reports_load_slice(key, step ? &step->preloaded : &first, SLICE, true, &reports);
    if (!step && !(reports.count && (step = add_step(key, reports.at)))) {
        free(first.world);
        free(first.node);
        return true;
    }
    if (first.node)
        step->preloaded = first;
    array_each (report, &reports)
        take_report(step, report);
    step->used_at = clock_steady();
    step->complete = !more;
    return step->complete;
}

void step_cache_put(int64_t key, struct step_report *report)
{
    struct cached_step *step = find(key);
    if (!step && report->ended)
        step = add_step(key, report);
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
