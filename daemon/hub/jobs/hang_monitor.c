/* Judges a job in rounds: a snapshot from all of its nodes, then a verdict on each of its worlds.
 *
 * A round begins when a node reports stalled ranks, or a user asks, as far as snapshot_budget.h
 * allows. While there is a verdict, rounds repeat with exponential backoff. A proof counts only
 * once two rounds agree on it, and a run is ended only in a third, after its verdict has been
 * stored. Those rounds first ask only for the snapshots' digests: if none has changed, the verdicts
 * hold.
 */
#include "hub/jobs/hang_monitor.h"

#include <malloc.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/map.h"
#include "hub/cluster/node_session.h"
#include "hub/cluster/node_table.h"
#include "hub/core/service.h"
#include "hub/db/db.h"
#include "hub/db/hangs.h"
#include "hub/jobs/hang_actions.h"
#include "hub/jobs/snapshot_budget.h"
#include "hub/jobs/step_outlines.h"
#include "hub/jobs/world_verdicts.h"
#include "hub/jobs/worlds.h"
#include "hub/slurm/commands.h"

#define GATHER (SECOND / 4) /* lets stall reports that arrive together start one round */
#define CONFIRM_AFTER (3 * SECOND / 2)
#define CANCEL_AFTER (SECOND / 2)
#define MIN_GAP (SECOND / 2)
#define FIRST_REPEAT (4 * SECOND)
#define MAX_REPEAT MINUTE
#define NEVER INT64_MAX
#define REFRESH_WAIT (7 * SECOND / 2)
#define MAX_PROOFS 16

/* The round in progress. It has `snapshot` while it gathers answers, and then perhaps `judge`. */
struct round {
    struct node_query *snapshot;
    struct worker *judge;
    const struct job_query *query; /* for the child, while it is forked */
    bool digest_only;
    int64_t cost;
};

struct hang_monitor {
    int64_t job, generation;
    uid_t uid;
    UT_hash_handle hh;
    struct event *timer;
    struct round round;
    struct worker *squeue; /* asks why the job ended */
    int64_t squeue_at;
    int64_t due[SNAPSHOT_REASONS]; /* when a round is wanted, or NEVER */
    struct job_budget budget;
    int64_t began, gathered; /* when the latest round began, and had its answers */
    int64_t judged;          /* when the latest finished full round began */
    int64_t quiet_until, backoff;
    bool has_verdict;
    uint64_t proofs[MAX_PROOFS], earlier[MAX_PROOFS];
    int64_t earlier_at;
    size_t proof_count;
    struct step_outlines outlines; /* for a round, and its confirmation */

    /* From the latest full round. */
    struct world_verdicts verdicts;
    struct observations observations;
    struct names silent;
    uint64_t digest; /* of all answers; 0 if it cannot confirm a proof */
};

static struct hang_monitor *monitors;

static void monitor_free(struct hang_monitor *monitor)
{
    HASH_DEL(monitors, monitor);
    node_query_free(monitor->round.snapshot);
    worker_cancel(monitor->round.judge);
    worker_cancel(monitor->squeue);
    event_free(monitor->timer);
    world_verdicts_free(&monitor->verdicts);
    observations_free(&monitor->observations);
    names_free(&monitor->silent);
    step_outlines_free(&monitor->outlines);
    free(monitor);
}

static void want_by(struct hang_monitor *monitor, enum snapshot_reason reason, int64_t time)
{
    monitor->due[reason] = min64(monitor->due[reason], time);
}

static bool all_answered(const struct hang_monitor *monitor)
{
    return !monitor->silent.count && !monitor->verdicts.unusable.count;
}

/* A proof from an earlier run under this job id confirms nothing. */
static void select_run(struct hang_monitor *monitor, struct job_query *query)
{
    job_query_begin_latest(monitor->job, query);
    if (query->generation != monitor->generation) {
        memset(monitor->earlier, 0, sizeof monitor->earlier);
        monitor->digest = 0;
    }
    monitor->generation = query->generation;
    monitor->uid = (uid_t)query->uid;
}

static void load(struct hang_monitor *monitor, struct job_query *query)
{
    select_run(monitor, query);
    step_outlines_load(&monitor->outlines, query);
}

static bool is_confirmed(struct hang_monitor *monitor, uint64_t proof)
{
    bool seen = false;
    for (size_t i = 0; i < MAX_PROOFS; i++)
        seen |= monitor->earlier[i] == proof;
    monitor->proofs[monitor->proof_count++ % MAX_PROOFS] = proof;
    bool confirmed = seen && monitor->began - monitor->earlier_at >= SECOND;
    if (!confirmed)
        want_by(monitor, SNAPSHOT_CONFIRM, monitor->gathered + CONFIRM_AFTER);
    return confirmed;
}

static void apply_verdict(struct hang_monitor *monitor, const struct world_verdict *world,
                          const struct step *step)
{
    if (hang_actions_is_superseded(world))
        return;
    /* The nodes' further reports are routine, and a large job's budget would hold them back. */
    if (world->stalls_in && !monitor->round.digest_only)
        want_by(monitor, SNAPSHOT_URGENT, monitor->gathered + world->stalls_in + MIN_GAP);
    bool proven = world->proof && is_confirmed(monitor, (uint64_t)world->proof);
    struct hang_round round = {&monitor->verdicts, &monitor->silent, all_answered(monitor)};
    struct hang_actions taken = hang_actions_take(&round, world, step, proven);
    if (taken.cancel)
        want_by(monitor, SNAPSHOT_CONFIRM,
                clock_steady() + (taken.cancel == CANCEL_SENT ? FIRST_REPEAT : CANCEL_AFTER));
    monitor->has_verdict |= taken.has_verdict;
}

static void apply_verdicts(struct hang_monitor *monitor, const struct job_query *query)
{
    monitor->has_verdict = false;
    array_each (world, &monitor->verdicts)
        job_query_each (step, query)
            if (step->key == world->key && !verdict_has_ended(&step->reports))
                apply_verdict(monitor, world, &step->reports.at[0].step);
    if (monitor->began - monitor->earlier_at >= SECOND) {
        memcpy(monitor->earlier, monitor->proofs, sizeof monitor->proofs);
        monitor->earlier_at = monitor->gathered;
    }
    memset(monitor->proofs, 0, sizeof monitor->proofs);
    monitor->backoff = min64(max64(2 * monitor->backoff, FIRST_REPEAT), MAX_REPEAT);
    if (monitor->has_verdict)
        want_by(monitor, SNAPSHOT_REPEAT, clock_steady() + monitor->backoff);
}

/* When a round may begin for this reason, or NEVER. Stalls wait for a proof's confirmation. */
static int64_t start_time(const struct hang_monitor *monitor, enum snapshot_reason reason)
{
    int64_t time = max64(monitor->due[reason],
                         snapshot_budget_ready_at(monitor->uid, &monitor->budget, reason));
    if (reason >= SNAPSHOT_CONFIRM)
        return time;
    int64_t confirm_at = monitor->due[SNAPSHOT_CONFIRM];
    return max64(max64(time, monitor->quiet_until), confirm_at < NEVER ? confirm_at : 0);
}

static int64_t next_start_time(const struct hang_monitor *monitor)
{
    int64_t first = NEVER;
    for (enum snapshot_reason reason = 0; reason < SNAPSHOT_REASONS; reason++)
        first = min64(first, start_time(monitor, reason));
    return first;
}

/* With no round to come, the timer frees the monitor once it has nothing left to remember. */
static void schedule(struct hang_monitor *monitor)
{
    int64_t now = clock_steady(), next = next_start_time(monitor);
    if (!monitor->round.snapshot && !monitor->round.judge)
        timer_set(monitor->timer,
                  next < NEVER ? next - now : max64(monitor->budget.repaid_at - now, SECOND));
}

static void charge(struct hang_monitor *monitor, int64_t cost)
{
    snapshot_budget_charge(monitor->uid, cost, clock_steady());
    monitor->round.cost += cost;
}

static void end_round(struct hang_monitor *monitor)
{
    if (!monitor->round.digest_only) {
        snapshot_budget_charge_job(&monitor->budget, monitor->round.cost, clock_steady());
        monitor->judged = monitor->began;
    }
    if (monitor->due[SNAPSHOT_CONFIRM] == NEVER)
        step_outlines_release(&monitor->outlines);
    monitor->round = (struct round){0};
    monitor->quiet_until = clock_steady() + MIN_GAP;
    requests_wake(TOPIC_JOBS);
    schedule(monitor);
}

/* Runs in a child. */
static void write_verdicts(void *context)
{
    struct hang_monitor *monitor = context;
    world_verdicts_make(&monitor->verdicts, monitor->round.snapshot, monitor->round.query);
    auto_free char *text = codec_print(&world_verdicts_schema, &monitor->verdicts);
    fputs(text, stdout);
}

static void on_verdicts(void *context, const struct work_done *done)
{
    struct hang_monitor *monitor = context;
    CLEANUP(job_query_free) struct job_query query = {0};
    if (work_succeeded(done) &&
        codec_parse(&world_verdicts_schema, &monitor->verdicts, &done->output, NULL) == 0) {
        charge(monitor, monitor->verdicts.cost);
        load(monitor, &query);
        apply_verdicts(monitor, &query);
    } else {
        log_error("cannot judge the snapshot of job %lld: %s", (long long)monitor->job,
                  text_or(done->failure, text_or(done->errors, "its process died")));
        charge(monitor, clock_steady() - monitor->gathered);
        observations_free(&monitor->observations);
        want_by(monitor, SNAPSHOT_REPEAT, clock_steady() + MAX_REPEAT);
        monitor->digest = 0;
        monitor->began = monitor->judged; /* users get nothing from this round */
    }
    end_round(monitor);
}

/* 0 if some answer has no digest. The order of the answers does not matter. */
static uint64_t digest_of(const struct node_query *snapshot)
{
    uint64_t sum = 0;
    array_each (answer, &snapshot->answers) {
        if (!answer->digest)
            return 0;
        sum += words_hash(text_hash(TEXT_HASH_START, answer->node, strlen(answer->node)),
                          &answer->digest, sizeof answer->digest);
    }
    return sum;
}

static void take_digests(struct hang_monitor *monitor, const struct job_query *query)
{
    if (monitor->digest && digest_of(monitor->round.snapshot) == monitor->digest) {
        apply_verdicts(monitor, query);
        return;
    }
    monitor->digest = 0;
    want_by(monitor, SNAPSHOT_CONFIRM, 0);
}

static void take_snapshots(struct hang_monitor *monitor, const struct job_query *query)
{
    const struct node_query *snapshot = monitor->round.snapshot;
    world_verdicts_free(&monitor->verdicts);
    observations_free(&monitor->observations);
    names_free(&monitor->silent);
    array_each (answer, &snapshot->answers)
        observations_merge(&monitor->observations, &answer->observations, answer->node);
    array_each (node, &snapshot->silent)
        names_add(&monitor->silent, *node);
    monitor->digest = digest_of(snapshot);
    if (worlds_are_large(snapshot)) {
        monitor->round.query = query;
        monitor->round.judge =
            worker_call(&hub_service, write_verdicts, WORLDS_DEADLINE, on_verdicts, monitor);
        monitor->round.query = NULL;
        return;
    }
    world_verdicts_make(&monitor->verdicts, snapshot, query);
    apply_verdicts(monitor, query);
}

static void on_answers(void *context)
{
    struct hang_monitor *monitor = context;
    CLEANUP(job_query_free) struct job_query query = {0};
    int64_t cpu = clock_read(CLOCK_THREAD_CPUTIME_ID);
    monitor->gathered = clock_steady();
    load(monitor, &query);
    if (monitor->round.digest_only)
        take_digests(monitor, &query);
    else
        take_snapshots(monitor, &query);
    node_query_free(monitor->round.snapshot);
    monitor->round.snapshot = NULL;
    if (monitor->round.judge && monitor->outlines.count)
        malloc_trim(0); /* the answers are now the child's alone */
    charge(monitor, clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu);
    if (!monitor->round.judge)
        end_round(monitor);
}

/* Returns false if no step of the job runs. */
static bool begin_round(struct hang_monitor *monitor, const struct job_query *query)
{
    int64_t now = clock_steady();
    bool requested = monitor->due[SNAPSHOT_REQUEST] < NEVER &&
                     snapshot_budget_ready_at(monitor->uid, NULL, SNAPSHOT_REQUEST) <= now;
    bool digest_only = !requested && monitor->digest && monitor->due[SNAPSHOT_CONFIRM] < NEVER;
    CLEANUP(node_command_free)
    struct node_command command = {COMMAND_SNAPSHOT, .without_timing = !requested,
                                   .digest_only = digest_only};
    auto_names struct names nodes = {0};
    job_query_address(query, &command, &nodes);
    /* A proof rests on no rank of a silent node, so its confirmation does not wait for one. */
    for (size_t i = nodes.count; digest_only && i-- > 0;) {
        if (!names_has(&monitor->silent, nodes.at[i]))
            continue;
        free(nodes.at[i]);
        nodes.at[i] = nodes.at[--nodes.count];
    }
    for (enum snapshot_reason reason = 0; reason < SNAPSHOT_REASONS; reason++)
        if (!digest_only || !nodes.count || reason == SNAPSHOT_CONFIRM)
            monitor->due[reason] = NEVER;
    if (!nodes.count)
        return false;
    log_debug("job %lld: asking %zu nodes for %s", (long long)monitor->job, nodes.count,
              digest_only ? "digests" : "snapshots");
    monitor->began = now;
    monitor->round.digest_only = digest_only;
    monitor->round.snapshot = worlds_ask(&nodes, &command, on_answers, monitor);
    charge(monitor, snapshot_budget_estimate(nodes.count, requested));
    return true;
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct hang_monitor *monitor = context;
    CLEANUP(job_query_free) struct job_query query = {0};
    int64_t cpu = clock_read(CLOCK_THREAD_CPUTIME_ID);
    bool goes_on = next_start_time(monitor) < NEVER;
    if (goes_on)
        select_run(monitor, &query);
    if (goes_on && next_start_time(monitor) <= clock_steady()) {
        if (step_outlines_prepare(&monitor->outlines, &query)) {
            load(monitor, &query);
            goes_on = begin_round(monitor, &query);
        }
        charge(monitor, clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu);
    }
    if (goes_on)
        schedule(monitor);
    else if (monitor->squeue)
        timer_set(monitor->timer, SECOND);
    else
        monitor_free(monitor);
}

static struct hang_monitor *find(int64_t job)
{
    struct hang_monitor *monitor;
    HASH_FIND(hh, monitors, &job, sizeof job, monitor);
    return monitor;
}

static struct hang_monitor *find_or_add(int64_t job)
{
    struct hang_monitor *monitor = find(job);
    if (monitor)
        return monitor;
    monitor = xcalloc(1, sizeof *monitor);
    monitor->job = job;
    monitor->uid = (uid_t)-1;
    for (enum snapshot_reason reason = 0; reason < SNAPSHOT_REASONS; reason++)
        monitor->due[reason] = NEVER;
    monitor->timer = xalloc(evtimer_new(hub_service.base, on_timer, monitor));
    HASH_ADD(hh, monitors, job, sizeof job, monitor);
    return monitor;
}

/* Whether a round that has begun shows, or will most likely show, what a node reported `age` ago.
 */
static bool is_covered(const struct hang_monitor *monitor, const char *node, int64_t age)
{
    const struct round *round = &monitor->round;
    bool is_full = (round->snapshot || round->judge) && !round->digest_only;
    if (!(is_full && round->snapshot) && names_has(&monitor->silent, node))
        return false;
    return clock_steady() - age < (is_full ? monitor->began : monitor->judged) ||
           (is_full && round->snapshot && node_query_awaits(round->snapshot, node));
}

void hang_monitor_take_stall(int64_t job, const char *node, bool routine, int64_t age)
{
    struct hang_monitor *monitor = find_or_add(job);
    bool covered = is_covered(monitor, node, age);
    enum snapshot_reason reason = covered   ? SNAPSHOT_REPEAT
                                  : routine ? SNAPSHOT_ROUTINE
                                            : SNAPSHOT_URGENT;
    if (monitor->due[reason] <= clock_steady() + GATHER)
        return;
    want_by(monitor, reason, clock_steady() + GATHER);
    schedule(monitor);
}

/* The id of the first job that has a step to take snapshots of, or 0. An array has many jobs. */
static int64_t running_job(const struct job_query *query)
{
    job_query_each (step, query) {
        const struct step_report *first = &step->reports.at[0];
        if (!verdict_has_ended(&step->reports) &&
            (first->step.node_count < LARGE_NODE_COUNT || first->launch != LAUNCH_FAILED))
            return step_job(&first->step);
    }
    return 0;
}

bool hang_monitor_refresh(struct request *request, const struct job_query *query)
{
    int64_t job = running_job(query);
    if (!job)
        return false;
    struct hang_monitor *monitor = request->asked ? find(job) : find_or_add(job);
    if (!request->asked) {
        want_by(monitor, SNAPSHOT_REQUEST, monitor->began + MIN_GAP);
        schedule(monitor);
    }
    request->asked = true;
    return monitor && monitor->judged < request->arrived &&
           request_wait(request, TOPIC_JOBS, REFRESH_WAIT);
}

void hang_monitor_add_unusable(const struct job_query *query, int64_t since, struct findings *out)
{
    const struct hang_monitor *monitor = find(running_job(query));
    if (monitor && monitor->judged >= since)
        findings_append(out, &monitor->verdicts.unusable);
}

const struct observations *hang_monitor_observations(int64_t job, int64_t since, bool *whole)
{
    const struct hang_monitor *monitor = find(job);
    bool fresh = monitor && monitor->judged >= since;
    *whole = fresh && all_answered(monitor);
    return fresh ? &monitor->observations : NULL;
}

static void on_job_state(void *context, const struct work_done *done)
{
    struct hang_monitor *monitor = context;
    CLEANUP(job_query_free) struct job_query query = {0};
    monitor->squeue = NULL;
    if (!text_after(buf_text(&done->output), "TimeLimit") &&
        !strstr(buf_text(&done->output), "TIMEOUT"))
        return;
    select_run(monitor, &query);
    job_query_load(&query);
    db_begin(false);
    job_query_each (step, &query) {
        int64_t ended = step_reports_ended(&step->reports);
        if (step_job(&step->reports.at[0].step) == monitor->job &&
            (!ended || clock_wall() - ended <= MINUTE))
            db_hangs_set_time_limit(step->key);
    }
    db_commit();
}

/* Slurm is asked, since a time limit and a cancel look the same on a node. */
void hang_monitor_notice_end(int64_t job)
{
    struct hang_monitor *monitor = find(job);
    if (!monitor || monitor->squeue || !monitor->has_verdict ||
        clock_steady() < monitor->squeue_at + SECOND)
        return;
    monitor->squeue_at = clock_steady();
    monitor->squeue = slurm_job_state(job, on_job_state, monitor);
}

void hang_monitor_close(void)
{
    struct hang_monitor *monitor, *next;
    HASH_ITER (hh, monitors, monitor, next)
        monitor_free(monitor);
    snapshot_budget_close();
}
