/* Judges a job in rounds: a snapshot from all of its nodes, then a verdict on each of its worlds.
 *
 * A round begins when a node reports stalled ranks, or a user asks. While there is a verdict,
 * rounds repeat with exponential backoff. A proof counts only once two rounds agree on it, and a
 * run is ended only in a third, after its verdict has been stored.
 */
#include "hub/jobs/hang_monitor.h"

#include "base/clock.h"
#include "base/map.h"
#include "hub/cluster/node_session.h"
#include "hub/cluster/node_table.h"
#include "hub/core/privacy.h"
#include "hub/core/service.h"
#include "hub/db/db.h"
#include "hub/db/hangs.h"
#include "hub/hang/node_blame.h"
#include "hub/jobs/requeuer.h"
#include "hub/jobs/user_messages.h"
#include "hub/jobs/worlds.h"
#include "hub/slurm/commands.h"
#include "ipc/rank_env.h"
#include "job/check_in.h"
#include "proto/library.h"

#define GATHER (SECOND / 4) /* lets stall reports that arrive together start one round */
#define CONFIRM_AFTER (3 * SECOND / 2)
#define CANCEL_AFTER (SECOND / 2)
#define MIN_GAP (SECOND / 2)
#define GAP_PER_NODE 50 /* so that one job's rounds bring at most 20 answers a second */
#define FIRST_REPEAT (4 * SECOND)
#define MAX_REPEAT MINUTE
#define NO_REPEAT DAY
#define REFRESH_WAIT (7 * SECOND / 2)
#define MAX_PROOFS 16

struct hang_monitor {
    int64_t job, generation;
    UT_hash_handle hh;
    struct event *timer;
    struct node_query *snapshot; /* of the round in progress */
    struct worker *squeue;       /* asks why the job ended */
    int64_t squeue_at;
    bool wanted;           /* a node or a user has asked for a round */
    int64_t began, judged; /* when the latest round began, and the latest finished one */
    int64_t quiet_until, backoff;
    int64_t repeat_after; /* the delay that the latest round asked for, or NO_REPEAT */
    uint64_t proofs[MAX_PROOFS], earlier[MAX_PROOFS];
    int64_t earlier_at;
    size_t proof_count;
    struct observations observations; /* from the latest round */
    struct findings unusable;         /* see struct worlds */
    bool all_answered;
};

static struct hang_monitor *monitors;

static void monitor_free(struct hang_monitor *monitor)
{
    HASH_DEL(monitors, monitor);
    node_query_free(monitor->snapshot);
    worker_cancel(monitor->squeue);
    event_free(monitor->timer);
    observations_free(&monitor->observations);
    findings_free(&monitor->unusable);
    free(monitor);
}

static void repeat_within(struct hang_monitor *monitor, int64_t delay)
{
    monitor->repeat_after = min64(monitor->repeat_after, delay);
}

/* A proof from an earlier run under this job id confirms nothing. */
static void load(struct hang_monitor *monitor, struct job_query *query)
{
    job_query_begin_latest(monitor->job, query);
    job_query_load(query);
    if (query->generation != monitor->generation)
        memset(monitor->earlier, 0, sizeof monitor->earlier);
    monitor->generation = query->generation;
}

static bool is_confirmed(struct hang_monitor *monitor, uint64_t proof)
{
    bool seen = false;
    for (size_t i = 0; i < MAX_PROOFS; i++)
        seen |= monitor->earlier[i] == proof;
    monitor->proofs[monitor->proof_count++ % MAX_PROOFS] = proof;
    bool confirmed = seen && monitor->began - monitor->earlier_at >= SECOND;
    if (!confirmed)
        repeat_within(monitor, CONFIRM_AFTER);
    return confirmed;
}

static void cancel(const struct named_world *named, const struct step *step)
{
    struct node_command command = {COMMAND_CANCEL, .step = {named->job, -1, -1, step->uid},
                                   .world = (char *)named->name};
    array_each (name, &named->world.nodes) {
        struct node *node = cluster_find(node_table(), *name);
        if (node)
            node_send_command(node, &command);
    }
}

/* The nodes' health may explain a hang that is not the job's fault. */
static void add_node_faults(const struct world *world, struct finding *finding)
{
    struct node_lookup lookup = node_table_lookup();
    auto_findings struct findings faults = {0};
    auto_names struct names nodes = {0};
    if (!finding || finding->severity < SEVERITY_FAIL || finding->blame == BLAME_JOB)
        return;
    array_each (name, &world->nodes)
        names_add(&nodes, *name);
    array_each (name, &world->silent)
        names_add(&nodes, *name);
    auto_free char *list = hostlist_fold(&nodes);
    allocation_explain(list, &lookup, &faults);
    findings_redact(&faults, (uid_t)-1);
    const struct evidence *named = finding_evidence(finding, "node_fault");
    if (named)
        findings_drop(&faults, named->text);
    array_each (fault, &faults)
        finding_advise(finding, "Also, %s (%s).", fault->summary, fault->code);
}

/* A long wait is shown once a job, under its code. Any other verdict is shown each time. */
static void assign_message_id(struct verdict_state *state, int64_t key)
{
    const struct finding *verdict = state->verdict.at;
    int64_t origin[] = {key, clock_wall()};
    uint64_t number = text_hash(TEXT_HASH_START, state->world, strlen(state->world));
    number = text_hash(number, origin, sizeof origin);
    state->message_id = verdict->severity == SEVERITY_WARN
                            ? xstrdup(verdict->code)
                            : text_format("%s#%llx", verdict->code, (unsigned long long)number);
}

static bool world_runs(const struct worlds *worlds, const char *name)
{
    array_each (named, worlds)
        if (text_equal(named->name, name))
            return named->runs;
    return false;
}

/* After a restart by torchrun, a hang of the run before is history. `next` has no verdict. */
static void close_earlier_runs(const struct worlds *worlds, const struct named_world *next,
                               struct verdict_states *states, int64_t key)
{
    const char *prefix = next->world.kind == PAGE_NCCL ? NCCL_WORLD_PREFIX : TORCH_WORLD_PREFIX;
    if (!text_after(next->name, prefix) || !next->runs)
        return;
    array_each (state, states) {
        if (!text_after(state->world, prefix) || world_runs(worlds, state->world) ||
            verdict_state_update(state, &next->world, NULL, false) == VERDICT_KEPT)
            continue;
        db_begin(false);
        db_hang_store(key, state);
        db_commit();
    }
}

static void judge_world(struct hang_monitor *monitor, const struct worlds *worlds,
                        const struct named_world *named, const struct queried_step *queried)
{
    const struct step *step = &queried->reports.at[0].step;
    CLEANUP(verdict_states_free) struct verdict_states states = {0};
    db_hangs_load(queried->key, &states);
    struct verdict_state *state = verdict_states_find(&states, named->name);
    if (!state) {
        state = xalloc(array_push(&states));
        state->world = xstrdup(named->name);
    }

    struct hang_verdict verdict;
    struct hang_limits limits = {hub_config()->stall_after, step->check_in};
    if (!worlds_judge(worlds, named, limits, true, &verdict) &&
        findings_reach(&state->verdict, SEVERITY_FAIL))
        return; /* the hang goes on */
    if (verdict.proof && !is_confirmed(monitor, verdict.proof)) {
        findings_free(&verdict.findings);
        worlds_judge(worlds, named, (struct hang_limits){INT64_MAX}, false, &verdict);
    }
    struct node_lookup lookup = node_table_lookup();
    hang_blame_nodes(&named->world, &queried->reports, limits.stall_after, &lookup, &verdict);
    struct finding *found = verdict.findings.at;
    bool cancels = verdict.proof && (step->hang_cancel || hub_config()->cancel_hung);
    if (!found && monitor->all_answered)
        close_earlier_runs(worlds, named, &states, queried->key);
    finding_set_subject(found, named->name);
    if (text_after(named->name, SPAWN_WORLD_PREFIX))
        finding_advise(found, SPAWN_NUMBERING);
    add_node_faults(&named->world, found);
    if (cancels) {
        finding_advise(found, "Rollcall now ends this %s run, as was asked.",
                       world_library(&named->world)->name);
        repeat_within(monitor, state->cancelled ? FIRST_REPEAT : CANCEL_AFTER);
    }
    if (cancels && state->cancelled)
        cancel(named, step);

    enum verdict_change change = verdict_state_update(state, &named->world, found, cancels);
    findings_free(&verdict.findings);
    if (change == VERDICT_NEW)
        assign_message_id(state, queried->key);
    if (change != VERDICT_KEPT) {
        db_begin(cancels);
        db_hang_store(queried->key, state);
        db_commit();
    }
    if (state->verdict.count && finding_is_fault(state->verdict.at))
        requeuer_notice(step);
    if (state->message_id)
        user_messages_notice_hang(queried->key, &monitor->snapshot->silent);
    if (state->verdict.count && !findings_find(&state->verdict, CODE_HANG_RECOVERED))
        repeat_within(monitor, monitor->backoff);
}

/* With no round to come, the timer frees the monitor once its observations are stale. */
static void schedule(struct hang_monitor *monitor)
{
    int64_t rest = max64(monitor->quiet_until - clock_steady(), 0);
    int64_t delay = monitor->repeat_after < NO_REPEAT ? monitor->repeat_after : max64(rest, SECOND);
    timer_set(monitor->timer, monitor->wanted ? min64(max64(rest, GATHER), delay) : delay);
}

static void read_observations(struct hang_monitor *monitor, const struct worlds *worlds)
{
    observations_free(&monitor->observations);
    findings_free(&monitor->unusable);
    findings_append(&monitor->unusable, &worlds->unusable);
    monitor->all_answered = !monitor->snapshot->silent.count && !worlds->unusable.count;
    array_each (answer, &monitor->snapshot->answers)
        observations_merge(&monitor->observations, &answer->observations, answer->node);
}

static void on_answers(void *context)
{
    struct hang_monitor *monitor = context;
    CLEANUP(job_query_free) struct job_query query = {0};
    CLEANUP(worlds_free) struct worlds worlds = {0};
    int64_t per_node = GAP_PER_NODE * (int64_t)monitor->snapshot->nodes.count;
    load(monitor, &query);
    worlds_read(&worlds, monitor->snapshot);
    read_observations(monitor, &worlds);
    monitor->repeat_after = NO_REPEAT;
    monitor->backoff =
        max64(min64(max64(2 * monitor->backoff, FIRST_REPEAT), MAX_REPEAT), per_node);
    array_each (named, &worlds)
        job_query_each (step, &query)
            if (step_job(&step->reports.at[0].step) == named->job &&
                step->reports.at[0].step.id == named->step && !verdict_has_ended(&step->reports))
                judge_world(monitor, &worlds, named, step);
    if (monitor->began - monitor->earlier_at >= SECOND) {
        memcpy(monitor->earlier, monitor->proofs, sizeof monitor->proofs);
        monitor->earlier_at = clock_steady();
    }
    memset(monitor->proofs, 0, sizeof monitor->proofs);
    monitor->judged = monitor->began;
    monitor->quiet_until = clock_steady() + max64(MIN_GAP, per_node);
    node_query_free(monitor->snapshot);
    monitor->snapshot = NULL;
    requests_wake(TOPIC_JOBS);
    schedule(monitor);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct hang_monitor *monitor = context;
    CLEANUP(job_query_free) struct job_query query = {0};
    CLEANUP(node_command_free) struct node_command command = {COMMAND_SNAPSHOT};
    auto_names struct names nodes = {0};
    if (monitor->wanted || monitor->repeat_after < NO_REPEAT)
        load(monitor, &query);
    job_query_address(&query, &command, &nodes);
    monitor->wanted = false;
    monitor->began = clock_steady();
    if (nodes.count)
        monitor->snapshot = node_query_begin(&nodes, &command, SNAPSHOT_WAIT, on_answers, monitor);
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

static struct hang_monitor *want_round(int64_t job)
{
    struct hang_monitor *monitor = find(job);
    if (!monitor) {
        monitor = xcalloc(1, sizeof *monitor);
        monitor->job = job;
        monitor->repeat_after = NO_REPEAT;
        monitor->timer = xalloc(evtimer_new(hub_service.base, on_timer, monitor));
        HASH_ADD(hh, monitors, job, sizeof job, monitor);
    }
    monitor->wanted = true;
    return monitor;
}

void hang_monitor_begin(int64_t job)
{
    struct hang_monitor *monitor = want_round(job);
    if (!monitor->snapshot)
        timer_hasten(monitor->timer, max64(monitor->quiet_until - clock_steady(), GATHER));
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
    struct hang_monitor *monitor = request->asked ? find(job) : want_round(job);
    if (!request->asked && !monitor->snapshot)
        timer_hasten(monitor->timer, min64(monitor->began + MIN_GAP - clock_steady(), MIN_GAP));
    request->asked = true;
    return monitor && monitor->judged < request->arrived &&
           request_wait(request, TOPIC_JOBS, REFRESH_WAIT);
}

void hang_monitor_add_unusable(const struct job_query *query, int64_t since, struct findings *out)
{
    const struct hang_monitor *monitor = find(running_job(query));
    if (monitor && monitor->judged >= since)
        findings_append(out, &monitor->unusable);
}

const struct observations *hang_monitor_observations(int64_t job, int64_t since, bool *whole)
{
    const struct hang_monitor *monitor = find(job);
    bool fresh = monitor && monitor->judged >= since;
    *whole = fresh && monitor->all_answered;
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
    load(monitor, &query);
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
    if (!monitor || monitor->squeue || monitor->repeat_after == NO_REPEAT ||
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
}
