#include "node/causes/cause_watch.h"

#include "base/clock.h"
#include "lib/worker.h"
#include "node/causes/cause_facts.h"
#include "node/causes/cause_history.h"
#include "node/causes/cause_worker.h"
#include "node/context/context.h"
#include "node/hub_client/uplink.h"

#define POLL (5 * SECOND)
/* While a cause outside a job lasts, and is not yet shown. */
#define REMEASURE_CAUSE (15 * SECOND)
#define REMEASURE (3 * MINUTE)
#define MAX_FOLLOW_UPS 4 /* in a row, so that causes that come and go cost little */
#define WORKER_TIMEOUT (30 * SECOND)

/* What is kept of each step. */
struct step_causes {
    struct slow_causes previous; /* the latest measurement */
    int64_t untold_since;        /* when a cause outside the job was first reported, or 0 */
    int64_t report_at;           /* when it may be reported again */
};

/* A rank's run-queue delay at the latest poll. */
struct polled_rank {
    int pid, file;
    int64_t delay;
    bool has_rate, delayed;
};

/* In the order of the rank table. */
struct polled_ranks {
    struct polled_rank *at;
    size_t count;
};

static struct {
    struct event *timer;
    struct worker *worker;
    struct polled_ranks ranks;
    int64_t polled_at, measure_at;
    int follow_ups;
} watch;

static bool has_live_ranks(const struct live_step *step)
{
    ranks_each (rank)
        if (rank->step == step && cause_is_watched(rank))
            return true;
    return false;
}

/* Returns how long the step can wait for the next measurement. */
static int64_t take_causes(struct live_step *step, struct slow_causes *latest)
{
    struct step_report *report = &step->report;
    struct step_causes *state = step->causes;
    bool unsettled =
        cause_history_update(&report->slow_causes, &step->causes->previous, latest, clock_wall());
    bool untold = slow_causes_outside(&report->slow_causes) &&
                  !names_has(&report->shown, CODE_SLOW_STRAGGLER);
    /* Each such report makes the hub look whether other ranks wait for these. It does so less often
     * as a cause lasts without that effect. */
    int64_t now = clock_steady();
    if (!untold) {
        state->untold_since = 0;
    } else if (!state->untold_since || now >= state->report_at) {
        state->untold_since = state->untold_since ? state->untold_since : now;
        state->report_at = now + min64((now - state->untold_since) / 4, 10 * MINUTE);
        step->unreported = true;
        uplink_flush(true);
    }
    if (unsettled && watch.follow_ups < MAX_FOLLOW_UPS)
        return 0;
    return untold && now - state->untold_since < 2 * MINUTE ? REMEASURE_CAUSE : REMEASURE;
}

static void on_measured(void *context, const struct work_done *done)
{
    (void)context;
    struct measurement measurement = {0};
    int64_t pause = REMEASURE;
    watch.worker = NULL;
    if (codec_parse(&measurement_schema, &measurement, &done->output, NULL) < 0)
        log_debug("measuring the ranks failed: %s", text_or(done->failure, done->errors));
    array_each (measured, &measurement)
        steps_each (step)
            if (step->stepd == measured->stepd && has_live_ranks(step))
                pause = min64(pause, take_causes(step, &measured->causes));
    codec_free(&measurement_schema, &measurement);
    watch.follow_ups = pause ? 0 : watch.follow_ups + 1;
    watch.measure_at = min64(watch.measure_at, clock_steady() + pause);
}

static void forget_ranks(void)
{
    array_each (rank, &watch.ranks)
        close_pointer(&rank->file);
    free(watch.ranks.at);
}

/* Returns whether a rank has been here for a whole poll for the first time, or has begun to wait
 * for its CPU. */
static bool poll_delays(int64_t now)
{
    struct polled_ranks polled = {0};
    bool news = false;
    ranks_each (rank) {
        if (!cause_is_watched(rank))
            continue;
        struct polled_rank *old =
            polled.count < watch.ranks.count ? &watch.ranks.at[polled.count] : NULL;
        struct polled_rank *new = xalloc(array_push(&polled));
        *new = (struct polled_rank){rank->pid, -1};
        bool same = old && old->pid == rank->pid;
        if (same) {
            new->file = old->file;
            old->file = -1;
        }
        new->delay = cause_facts_delay(rank->pid, &new->file);
        if (!same)
            continue;
        new->has_rate = true;
        new->delayed =
            100 * (new->delay - old->delay) >= CAUSE_MIN_PERCENT *(now - watch.polled_at);
        news |= !old->has_rate || (new->delayed && !old->delayed);
    }
    forget_ranks();
    watch.ranks = polled;
    watch.polled_at = now;
    return news;
}

/* Polls are at the same wall-clock times on every node, so a parallel job is disturbed once. */
static void schedule(void)
{
    const int64_t slack = POLL / 50;
    timer_hasten(watch.timer, POLL - (clock_wall() + slack) % POLL + slack);
}

static void on_timer(void)
{
    int64_t now = clock_steady();
    if (poll_delays(now))
        watch.measure_at = now;
    if (!watch.worker && now >= watch.measure_at) {
        watch.measure_at = now + REMEASURE;
        if (watch.ranks.count && watch.ranks.at[watch.ranks.count - 1].has_rate)
            watch.worker =
                worker_call(node_service(), cause_worker_run, WORKER_TIMEOUT, on_measured, NULL);
    }
    if (steps_running())
        schedule();
}

void cause_watch_open(void)
{
    watch.timer = node_timer(on_timer);
}

void cause_watch_open_step(struct live_step *step)
{
    step->causes = xcalloc(1, sizeof *step->causes);
    if (!step->report.step.hang_off)
        schedule();
}

void cause_watch_close_step(struct live_step *step)
{
    slow_causes_free(&step->causes->previous);
    free(step->causes);
}

void cause_watch_close(void)
{
    worker_cancel(watch.worker);
    event_free(watch.timer);
    forget_ranks();
    memset(&watch, 0, sizeof watch);
}
