/* A look asks the job's nodes for their timing, and judges it a little later. The finding is stored
 * as a note of the step that has the cause, which user_messages.c delivers once for the job. */
#include "hub/jobs/slow_monitor.h"

#include "base/clock.h"
#include "base/map.h"
#include "hub/core/service.h"
#include "hub/db/db.h"
#include "hub/db/hits.h"
#include "hub/jobs/job_query.h"
#include "hub/jobs/slow_ranks.h"
#include "hub/jobs/steps.h"
#include "hub/jobs/user_messages.h"

/* The time that nodes get to report, and as much again for each LARGE_NODE_COUNT of them. */
#define GATHER (2 * SECOND)
#define MAX_GATHER (20 * SECOND)
/* The pause between looks grows with the time for which a cause has had no effect. */
#define MIN_PAUSE (5 * SECOND)
#define MAX_PAUSE (10 * MINUTE)

struct slow_watch {
    int64_t job;
    UT_hash_handle hh;
    struct event *timer;
    int64_t since, next_look;
    enum { WATCH_IDLE, WATCH_DUE, WATCH_GATHERING, WATCH_DONE } state;
};

static struct slow_watch *watches;

static void watch_free(struct slow_watch *watch)
{
    HASH_DEL(watches, watch);
    event_free(watch->timer);
    free(watch);
}

/* Returns the number of nodes asked. */
static int64_t ask_nodes(const struct job_query *query)
{
    int64_t asked = 0;
    job_query_each (step, query) {
        array_each (report, &step->reports) {
            if (report->ended)
                continue;
            steps_send_command(report, &(struct node_command){COMMAND_TIMING});
            asked++;
        }
    }
    return asked;
}

static const struct queried_step *step_with_cause(const struct job_query *query,
                                                  const struct names *nodes)
{
    job_query_each (step, query)
        array_each (report, &step->reports)
            if (!report->ended && slow_causes_outside(&report->slow_causes) &&
                names_has(nodes, report->node))
                return step;
    return NULL;
}

/* Returns whether it has found a straggler that is a node's fault. The costliest is shown. */
static bool judge(const struct job_query *query)
{
    auto_findings struct findings found = {0};
    slow_ranks_judge(query, &found);
    array_each (finding, &found) {
        auto_names struct names nodes = {0};
        hostlist_expand(&nodes, text_or(finding->nodes, ""));
        const struct queried_step *step = step_with_cause(query, &nodes);
        if (finding->blame != BLAME_NODE || !step)
            continue;
        db_begin(false);
        db_step_set_notes(step->key, finding->subject, &(struct findings){finding, 1});
        array_each (node, &nodes)
            if (!finding_evidence(finding, "user_process"))
                db_slow_job_add(&step->reports.at[0].step, *node, true);
        if (db_commit() < 0)
            return false;
        user_messages_notice(step->key, true);
        return true;
    }
    return false;
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct slow_watch *watch = context;
    CLEANUP(job_query_free) struct job_query query = {0};
    if (watch->state == WATCH_IDLE || watch->state == WATCH_DONE) {
        watch_free(watch);
        return;
    }
    job_query_begin_latest(watch->job, &query);
    job_query_load(&query);
    if (watch->state == WATCH_DUE) {
        watch->state = WATCH_GATHERING;
        timer_set(watch->timer,
                  min64(GATHER + GATHER * ask_nodes(&query) / LARGE_NODE_COUNT, MAX_GATHER));
        return;
    }
    int64_t now = clock_steady();
    watch->state = judge(&query) ? WATCH_DONE : WATCH_IDLE;
    watch->next_look = now + min64(max64((now - watch->since) / 4, MIN_PAUSE), MAX_PAUSE);
    timer_set(watch->timer, 2 * MAX_PAUSE);
}

void slow_monitor_notice(int64_t job, const struct step_report *report)
{
    struct slow_watch *watch;
    if (report->ended || !slow_causes_outside(&report->slow_causes))
        return;
    HASH_FIND(hh, watches, &job, sizeof job, watch);
    if (!watch) {
        watch = xcalloc(1, sizeof *watch);
        *watch = (struct slow_watch){.job = job, .since = clock_steady()};
        watch->timer = xalloc(evtimer_new(hub_service.base, on_timer, watch));
        HASH_ADD(hh, watches, job, sizeof job, watch);
    }
    /* The reports that a look asks for must not start the next one. */
    if (watch->state != WATCH_IDLE)
        return;
    watch->state = WATCH_DUE;
    timer_set(watch->timer, max64(watch->next_look - clock_steady(), 0));
}

void slow_monitor_close(void)
{
    struct slow_watch *watch, *next;
    HASH_ITER (hh, watches, watch, next)
        watch_free(watch);
}
