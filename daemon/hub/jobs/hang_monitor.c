/* Judges a job in rounds: a snapshot from all of its nodes, and a verdict on each of its worlds.
 *
 * A round begins when a node says that ranks are held, or a user asks. While a verdict stands,
 * rounds go on, ever more rarely. A proof counts only once two rounds agree on it, and a run is
 * ended only in a third, after its verdict has been stored.
 */
#include "hub/jobs/hang_monitor.h"

#include "base/clock.h"
#include "hang/verdict_state.h"
#include "hub/cluster/node_query.h"
#include "hub/cluster/node_session.h"
#include "hub/cluster/node_table.h"
#include "hub/core/privacy.h"
#include "hub/core/service.h"
#include "hub/db/db.h"
#include "hub/db/steps.h"
#include "hub/http/request.h"
#include "hub/jobs/job_query.h"
#include "hub/jobs/steps.h"
#include "hub/jobs/user_messages.h"
#include "hub/jobs/worlds.h"
#include "hub/slurm/commands.h"
#include "job/check_in.h"

#define GATHER (SECOND / 4) /* the nodes' words of one moment */
#define CONFIRM_AFTER (3 * SECOND / 2)
#define CANCEL_AFTER (SECOND / 2)
#define LEAST_GAP (SECOND / 2)
#define GAP_PER_NODE 50 /* so that one job's rounds bring at most 20 answers a second */
#define FIRST_REPEAT (4 * SECOND)
#define RAREST_REPEAT MINUTE
#define REFRESH_WAIT (7 * SECOND / 2)
#define MAX_PROOFS 16

struct hang_monitor {
    LIST_ENTRY(hang_monitor) link;
    int64_t job, generation;
    struct event *timer;
    struct node_query *node_query;
    struct worker *asking; /* Slurm, for why the job ended */
    bool wanted;
    int64_t asked_slurm_at;
    int64_t began, judged, quiet_until, repeat,
        again; /* `judged` is when the last whole round began */
    uint64_t proofs[MAX_PROOFS], earlier[MAX_PROOFS];
    int64_t earlier_at;
    size_t proof_count;
    struct observations observations; /* from the last round */
    bool all_answered;
};

static LIST_HEAD(, hang_monitor) monitors;

static void hang_monitor_free(struct hang_monitor *monitor)
{
    LIST_REMOVE(monitor, link);
    node_query_free(monitor->node_query);
    worker_cancel(monitor->asking);
    event_free(monitor->timer);
    observations_free(&monitor->observations);
    free(monitor);
}

/* A proof from an earlier run under this job id confirms nothing. */
static void load(struct hang_monitor *monitor, struct job_query *job_query)
{
    job_query_begin_latest(monitor->job, job_query);
    job_query_load(job_query);
    if (job_query->generation != monitor->generation)
        memset(monitor->earlier, 0, sizeof monitor->earlier);
    monitor->generation = job_query->generation;
}

static bool is_confirmed(struct hang_monitor *monitor, uint64_t proof)
{
    bool seen = false;
    for (size_t i = 0; i < MAX_PROOFS; i++)
        seen |= monitor->earlier[i] == proof;
    monitor->proofs[monitor->proof_count++ % MAX_PROOFS] = proof;
    if (!seen || monitor->began - monitor->earlier_at < SECOND)
        monitor->again = min64(monitor->again, CONFIRM_AFTER);
    return seen && monitor->began - monitor->earlier_at >= SECOND;
}

static void cancel(const struct named_world *named, const struct step *step)
{
    array_each (name, &named->world.nodes) {
        struct node *node = cluster_find(node_table(), *name);
        json_object *command = node ? json_object_new_object() : NULL;
        json_set_text(command, "type", "cancel");
        json_set_number(command, "job", named->job);
        json_set_number(command, "uid", step->uid);
        json_set_text(command, "world", named->name);
        if (node)
            node_send_command(node, command);
    }
}

/* What is known of the nodes may say why a job that has done its part is stuck. */
static void add_node_evidence(const struct world *world, struct finding *finding)
{
    struct node_lookup around = node_table_lookup();
    auto_findings struct findings unwell = {0};
    auto_names struct names nodes = {0};
    if (!finding || finding->severity < SEVERITY_FAIL || finding->blame == BLAME_JOB)
        return;
    array_each (name, &world->nodes)
        names_add(&nodes, *name);
    array_each (name, &world->silent)
        names_add(&nodes, *name);
    auto_free char *list = hostlist_fold(&nodes);
    allocation_explain(list, &around, &unwell);
    findings_redact(&unwell, (uid_t)-1);
    array_each (fault, &unwell)
        finding_advise(finding, "Also, %s (%s).", fault->summary, fault->code);
}

static void tell(struct hang_monitor *monitor, const struct queried_step *step,
                 const struct findings *note)
{
    auto_buf struct buf lines = {0};
    findings_render(note, &lines);
    user_messages_print(&step->reports, &monitor->node_query->silent, &lines);
}

static void judge_world(struct hang_monitor *monitor, const struct named_world *named,
                        const struct queried_step *queried_step)
{
    const struct step *step = &queried_step->reports.at[0].step;
    struct hang_limits limits = {hub_config()->stall_after, step->check_in};
    auto_findings struct findings notes = {0};
    const struct finding *last = NULL;
    struct hang_verdict verdict;
    struct verdict_state course;
    db_step_load_notes(queried_step->key, &notes);
    array_each (note, &notes)
        last = text_equal(note->subject, named->name) ? note : last;
    hang_judge(&named->world, limits, true, &verdict);
    if (verdict.proof && !is_confirmed(monitor, verdict.proof)) {
        findings_free(&verdict.findings);
        hang_judge(&named->world, (struct hang_limits){INT64_MAX}, false, &verdict);
    }
    struct finding *found = verdict.findings.at;
    bool ends = verdict.proof && (step->hang_cancel || hub_config()->cancel_hung);
    finding_set_subject(found, named->name);
    add_node_evidence(&named->world, found);
    if (ends) {
        finding_advise(found, "Rollcall now ends this MPI run, as was asked.");
        finding_set_number(found, "cancelled", 1);
        monitor->again =
            min64(monitor->again,
                  last && finding_evidence(last, "cancelled") ? FIRST_REPEAT : CANCEL_AFTER);
    }
    if (ends && last && finding_evidence(last, "cancelled"))
        cancel(named, step);

    verdict_state_follow(last, &named->world, found, &course);
    const struct finding *note = course.note.at;
    bool long_wait = note && note->severity == SEVERITY_WARN;
    course.tell &= !long_wait || !steps_was_shown(step, note->code, SEVERITY_WARN);
    if (course.changed) {
        db_begin(ends);
        db_step_set_notes(queried_step->key, named->name, &course.note);
        if (long_wait)
            steps_mark_shown(queried_step->key, step, note->code);
        course.tell &= db_commit() == 0;
    }
    if (course.tell)
        tell(monitor, queried_step, &course.note);
    if (course.tell && step->strict && text_after(note->code, "launch."))
        user_messages_notice(queried_step->key, true);
    if (note && !text_equal(note->code, CODE_HANG_RECOVERED))
        monitor->again = min64(monitor->again, monitor->repeat);
    findings_free(&course.note);
    findings_free(&verdict.findings);
}

static void schedule(struct hang_monitor *monitor)
{
    int64_t rest = max64(monitor->quiet_until - clock_steady(), 0);
    if (!monitor->node_query)
        timer_set(monitor->timer,
                  min64(monitor->wanted ? max64(rest, GATHER) : INT64_MAX,
                        monitor->again < DAY ? monitor->again : max64(rest, SECOND)));
}

static void on_answers(void *context)
{
    struct hang_monitor *monitor = context;
    CLEANUP(job_query_free) struct job_query job_query = {0};
    CLEANUP(worlds_free) struct worlds worlds = {0};
    int64_t per_node = GAP_PER_NODE * (int64_t)monitor->node_query->nodes.count;
    load(monitor, &job_query);
    worlds_read(&worlds, monitor->node_query);
    observations_free(&monitor->observations);
    monitor->all_answered = !monitor->node_query->silent.count;
    json_each (answer, monitor->node_query->answers) {
        monitor->all_answered &= json_list(answer, "observations") != NULL;
        observations_read(&monitor->observations, answer);
    }
    monitor->again = DAY;
    monitor->repeat =
        max64(min64(max64(2 * monitor->repeat, FIRST_REPEAT), RAREST_REPEAT), per_node);
    array_each (named, &worlds)
        for (const struct queried_step *step = job_query.steps;
             step < job_query.steps + job_query.count; step++)
            if (step_job(&step->reports.at[0].step) == named->job &&
                step->reports.at[0].step.id == named->step && !verdict_has_ended(&step->reports))
                judge_world(monitor, named, step);
    if (monitor->began - monitor->earlier_at >= SECOND) {
        memcpy(monitor->earlier, monitor->proofs, sizeof monitor->proofs);
        monitor->earlier_at = clock_steady();
    }
    memset(monitor->proofs, 0, sizeof monitor->proofs);
    monitor->judged = monitor->began;
    monitor->quiet_until = clock_steady() + max64(LEAST_GAP, per_node);
    node_query_free(monitor->node_query);
    monitor->node_query = NULL;
    requests_wake(TOPIC_JOBS);
    schedule(monitor);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct hang_monitor *monitor = context;
    CLEANUP(job_query_free) struct job_query job_query = {0};
    auto_names struct names nodes = {0};
    if (monitor->wanted || monitor->again < DAY)
        load(monitor, &job_query);
    auto_json json_object *command = job_query_command(&job_query, "snapshot", &nodes);
    monitor->wanted = false;
    monitor->began = clock_steady();
    monitor->node_query =
        nodes.count ? node_query_begin(&nodes, command, SNAPSHOT_WAIT, on_answers, monitor) : NULL;
    if (!monitor->node_query && monitor->asking)
        timer_set(monitor->timer, SECOND);
    else if (!monitor->node_query)
        hang_monitor_free(monitor);
}

static struct hang_monitor *find(int64_t job)
{
    struct hang_monitor *monitor;
    LIST_FOREACH (monitor, &monitors, link)
        if (monitor->job == job)
            return monitor;
    return NULL;
}

static struct hang_monitor *want_round(int64_t job)
{
    struct hang_monitor *monitor = find(job);
    if (!monitor && (monitor = malloc(sizeof *monitor))) {
        *monitor = (struct hang_monitor){
            .job = job, .again = DAY, .timer = evtimer_new(hub_service.base, on_timer, monitor)};
        if (!monitor->timer) {
            free(monitor);
            return NULL;
        }
        LIST_INSERT_HEAD(&monitors, monitor, link);
    }
    if (monitor)
        monitor->wanted = true;
    return monitor;
}

void hang_monitor_begin(int64_t job)
{
    struct hang_monitor *monitor = want_round(job);
    if (monitor && !monitor->node_query)
        timer_hasten(monitor->timer, max64(monitor->quiet_until - clock_steady(), GATHER));
}

bool hang_monitor_refresh(struct request *request, const struct job_query *job_query)
{
    for (const struct queried_step *step = job_query->steps;
         step < job_query->steps + job_query->count; step++) {
        int64_t job = step_job(&step->reports.at[0].step);
        if (verdict_has_ended(&step->reports) ||
            (step->reports.at[0].step.node_count >= LARGE_NODE_COUNT &&
             step->reports.at[0].launch == LAUNCH_FAILED))
            continue;
        struct hang_monitor *monitor = request->asked ? find(job) : want_round(job);
        if (monitor && !request->asked && !monitor->node_query)
            timer_hasten(monitor->timer,
                         min64(monitor->began + LEAST_GAP - clock_steady(), LEAST_GAP));
        request->asked = true;
        return monitor && monitor->judged < request->arrived &&
               request_wait(request, TOPIC_JOBS, REFRESH_WAIT);
    }
    return false;
}

const struct observations *hang_monitor_observations(int64_t job, int64_t since, bool *whole)
{
    const struct hang_monitor *monitor = find(job);
    bool fresh = monitor && monitor->judged >= since;
    *whole = fresh && monitor->all_answered;
    return fresh ? &monitor->observations : NULL;
}

static void on_slurms_word(void *context, const struct work_done *done)
{
    struct hang_monitor *monitor = context;
    CLEANUP(job_query_free) struct job_query job_query = {0};
    monitor->asking = NULL;
    if (!text_after(buf_text(&done->output), "TimeLimit") &&
        !strstr(buf_text(&done->output), "TIMEOUT"))
        return;
    load(monitor, &job_query);
    db_begin(false);
    for (const struct queried_step *step = job_query.steps;
         step < job_query.steps + job_query.count; step++) {
        auto_findings struct findings notes = {0};
        int64_t ended = step_reports_ended(&step->reports);
        db_step_load_notes(step->key, &notes);
        array_each (note, &notes) {
            if (!verdict_state_is_note(note) ||
                step_job(&step->reports.at[0].step) != monitor->job ||
                (ended && clock_wall() - ended > MINUTE))
                continue;
            finding_set_text(note, "ending", "time-limit");
            db_step_set_notes(step->key, note->subject, &(struct findings){note, 1});
        }
    }
    db_commit();
}

/* A node cannot tell a time limit from a cancel. */
void hang_monitor_notice_end(int64_t job)
{
    struct hang_monitor *monitor = find(job);

    if (!monitor || monitor->asking || monitor->again == DAY ||
        clock_steady() < monitor->asked_slurm_at + SECOND)
        return;

    monitor->asked_slurm_at = clock_steady();
    monitor->asking = slurm_job_state(job, on_slurms_word, monitor);
}

void hang_monitor_close(void)
{
    for (struct hang_monitor *monitor = LIST_FIRST(&monitors), *next; monitor; monitor = next) {
        next = LIST_NEXT(monitor, link);
        hang_monitor_free(monitor);
    }
}
