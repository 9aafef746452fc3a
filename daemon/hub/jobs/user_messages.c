/* Gets a running step's verdict to its user, once.
 *
 * The hub gathers the step's nodes for a moment, so that it can speak for all of them, and then has
 * one slurmstepd print. That node reports what it printed. If it ends first, the next is asked;
 * when none is left, srun asks for the rest as it exits. mpirun's srun does not fail, and Open
 * MPI's is not even heard, so there the batch step or salloc speaks. A script that fails has the
 * last word for all of its job's steps.
 */
#include "hub/jobs/user_messages.h"

#include <search.h>

#include "base/clock.h"
#include "hub/cluster/node_table.h"
#include "hub/core/service.h"
#include "hub/db/db.h"
#include "hub/db/identity.h"
#include "hub/db/steps.h"
#include "hub/jobs/job_query.h"
#include "hub/jobs/steps.h"
#include "hub/slurm/commands.h"
#include "job/crash.h"

#define SETTLE 20 /* lets the reports of one moment be judged together */
#define GATHER (3 * SECOND / 2)
#define GATHER_HELD 500 /* while nodes wait for it, and are few enough to be heard by then */
#define GATHER_SURVEYS 300
#define FEW_NODES 64
#define LOOK_AFTER (5 * SECOND / 2)
#define REPEAT SECOND
#define PATIENCE 3 /* orders to one node before the next is asked */
#define MAX_TRIES 12

struct watch {
    int64_t key; /* first, for the tree */
    TAILQ_ENTRY(watch) link;
    struct event *timer;
    int64_t began, gathering_since, crashed_at, ordered_at, cost;
    int64_t released; /* the speaker's hold */
    bool looked;
    int tries;
    char speaker[MAX_HOST_NAME + 1];
};

/* What is to be said. */
struct message_to_user {
    struct findings findings;
    struct buf report;
    bool end; /* the step is strict, and must be ended */
};

static TAILQ_HEAD(, watch) watches = TAILQ_HEAD_INITIALIZER(watches);
static void *watches_by_step;

static void message_free(struct message_to_user *message)
{
    findings_free(&message->findings);
    buf_free(&message->report);
}

static int compare_watches(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static void watch_end(struct watch *watch)
{
    tdelete(watch, &watches_by_step, compare_watches);
    TAILQ_REMOVE(&watches, watch, link);
    if (watch->timer)
        event_free(watch->timer);
    free(watch);
}

/* A node that is held cannot end before it has spoken. */
static const struct step_report *choose_speaker(const struct watch *watch,
                                                const struct step_reports *reports)
{
    const struct step_report *speaker = NULL;
    int passed_over = watch->tries / PATIENCE;
    array_each (report, reports)
        if (report->holding && !report->ended && !passed_over)
            return report;
    array_each (report, reports)
        if (step_report_can_speak(report) && (!speaker || passed_over-- > 0))
            speaker = report;
    return speaker;
}

static void order_say(const struct step_report *speaker, const struct message_to_user *message,
                      bool releases)
{
    json_object *command = json_object_new_object();
    json_set_flag(command, "end", message->end);
    json_set_number(command, "release", releases ? speaker->holding : 0);
    json_set_text(command, "text", text_or(message->report.data, NULL));
    json_set_findings(command, &message->findings);
    steps_send_command(speaker, "say", command);
}

/* A vast step's nodes give up waiting sooner than they could all be told. */
static void release(const struct step_report *report)
{
    if (report->holding && !report->ended && report->step.node_count < LARGE_NODE_COUNT)
        order_say(report, &(struct message_to_user){0}, true);
}

static void release_holders(const struct step_reports *reports, const struct step_report *except)
{
    array_each (report, reports)
        if (report != except)
            release(report);
}

/* A speaker reports the findings that it printed, so most are not marked here. */
static void mark_told(const struct watch *watch, const struct step *step,
                      const struct message_to_user *message, bool findings_too)
{
    if (!findings_too && !message->report.length)
        return;
    db_begin(false);
    if (message->report.length)
        steps_mark_shown(watch->key, step, "report");
    for (size_t i = 0; findings_too && i < message->findings.count; i++)
        steps_mark_shown(watch->key, step, message->findings.at[i].code);
    db_commit();
}

static void find_last_word(const struct step *script, struct findings *out)
{
    CLEANUP(job_query_free)
    struct job_query job_query = {
        .name = {script->job, -1, -1}, .uid = script->uid, .generation = script->generation};
    job_query_load(&job_query);
    job_query_judge(&job_query);
    for (struct queried_step *step = job_query.steps; step < job_query.steps + job_query.count;
         step++) {
        const struct step *own = &step->reports.at[0].step;
        if (step_job(own) == script->job && own->restart == script->restart)
            steps_keep_unshown(own, &step->findings);
        else
            findings_free(&step->findings);
    }
    job_query_collect(&job_query, out);
}

/* mpirun's ranks can be shown once they have been surveyed. */
static bool owes_report(const struct step_reports *reports)
{
    const struct step_report *first = &reports->at[0];
    return first->step.report &&
           (placement_has_ranks(first->seats) || (step_has_ranks(&first->step) && !first->proxy)) &&
           !steps_was_shown(&first->step, "report", SEVERITY_FAIL);
}

static void compose(const struct watch *watch, const struct step_reports *reports,
                    struct message_to_user *message)
{
    const struct step *step = &reports->at[0].step;
    struct node_lookup around = node_table_lookup();
    if (!step_has_ranks(step) && step_report_has_failed_task(&reports->at[0]))
        find_last_word(step, &message->findings);
    else
        steps_verdict(watch->key, reports, &message->findings);
    if (owes_report(reports))
        verdict_report(reports, &around, &message->findings, &message->report);
    message->end = findings_have(&message->findings, "launch.", SEVERITY_FAIL) && step->strict &&
                   step_has_ranks(step) && !verdict_has_ended(reports) &&
                   config_speaks_to(hub_config(), (uid_t)step->uid, step->partition);
    steps_keep_unshown(step, &message->findings);
}

/* A step that dies soon is left to srun, which can count the ranks that followed. Of a rank that
 * was killed, the nodes are asked whether the others live on. Returns when to look again, or 0. */
static int64_t put_off_crash(struct watch *watch, const struct step_reports *reports,
                             struct findings *untold, int64_t now)
{
    bool undecided = !watch->looked && crash_is_undecided(reports);
    bool of_mpirun = reports->at[0].proxy || !step_has_ranks(&reports->at[0].step);
    if ((!step_has_ranks(&reports->at[0].step) && step_report_has_failed_task(&reports->at[0])) ||
        (!(undecided && !of_mpirun) && !findings_have(untold, "crash.", SEVERITY_WARN)))
        return 0;
    if (!watch->crashed_at) {
        watch->crashed_at = now;
        steps_flush(reports);
    }
    int64_t due = watch->crashed_at + (of_mpirun ? GATHER_HELD : undecided ? LOOK_AFTER : GATHER);
    if (now < due && findings_have(untold, "crash.", SEVERITY_WARN) &&
        !findings_have(untold, "launch.", SEVERITY_WARN))
        findings_free(untold); /* the nodes' faults go with the crash */
    if (now < due)
        return due;
    watch->looked |= undecided;
    array_each (report, reports)
        if (undecided && !report->ended)
            steps_send_command(report, "look", json_object_new_object());
    return 0;
}

static int64_t gather(struct watch *watch, const struct step_reports *reports, int64_t now)
{
    bool held = false;
    if (!watch->gathering_since) {
        watch->gathering_since = now;
        steps_flush(reports);
    }
    /* A failed task makes srun ask, so its node need not wait, and the hub need not hurry. */
    bool all_in = verdict_launch_is_in(reports);
    array_each (report, reports) {
        bool srun_asks =
            step_has_ranks(&report->step) && !report->proxy && step_report_has_failed_task(report);
        if (srun_asks && !report->step.strict && !all_in)
            release(report);
        held |= report->holding && !srun_asks;
    }
    int64_t due = watch->gathering_since +
                  (held && reports->at[0].step.node_count <= FEW_NODES ? GATHER_HELD : GATHER);
    if (!all_in && now < due)
        return due;
    /* What one node's survey has found, the others' are about to. */
    if (!held && reports->count > 1 && now < watch->gathering_since + GATHER_SURVEYS)
        return watch->gathering_since + GATHER_SURVEYS;
    /* Until the last speaker has ended, it may yet report that it printed. */
    array_each (report, reports)
        if (text_equal(report->node, watch->speaker) && !report->ended &&
            now < watch->ordered_at + REPEAT)
            return report->holding > watch->released ? 0 : watch->ordered_at + REPEAT;
    return 0;
}

/* Slurm delivers a notice by job id, and a report can arrive after the id has been reused. */
static bool is_latest_run(const struct step *step)
{
    struct job_identity latest = identity_latest_with_id(step_job(step));
    return latest.uid == step->uid && latest.generation == step->generation;
}

static bool tell_through_job(const struct step *step, const struct message_to_user *message)
{
    struct step_reports script = {0};
    auto_buf struct buf lines = {0};
    bool told;
    buf_puts(&lines, buf_text(&message->report));
    findings_render(&message->findings, &lines);
    steps_load(db_step_batch_key(step), &script);
    if (!script.count)
        told =
            lines.length && is_latest_run(step) && slurm_notify(step_job(step), buf_text(&lines));
    else if ((told = step_report_can_speak(&script.at[0])))
        order_say(&script.at[0], &(struct message_to_user){message->findings, message->report},
                  false);
    step_reports_free(&script);
    return told;
}

/* Returns when to look again, or 0 if only another report can bring news. */
static int64_t tell(struct watch *watch, const struct step_reports *reports, int64_t now)
{
    const struct step *step = &reports->at[0].step;
    CLEANUP(message_free) struct message_to_user message = {0};
    if (verdict_has_ended(reports) && !reports->at[0].proxy)
        return 0;
    /* Judging a vast step would only hold up the reports that it lacks. */
    if (step->node_count >= LARGE_NODE_COUNT && !verdict_launch_is_in(reports) &&
        now < watch->began + GATHER)
        return watch->began + GATHER;
    compose(watch, reports, &message);
    int64_t due = put_off_crash(watch, reports, &message.findings, now);
    if ((!message.findings.count && !message.report.length && !message.end) ||
        watch->tries >= MAX_TRIES) {
        release_holders(reports, NULL);
        return due;
    }
    if ((due = gather(watch, reports, now)))
        return due;
    const struct step_report *speaker = choose_speaker(watch, reports);
    if (step->unheard || (!speaker && reports->at[0].proxy)) {
        if (tell_through_job(step, &message))
            mark_told(watch, step, &message, true);
        message_free(&message);
    }
    if (!speaker)
        return 0;
    order_say(speaker, &message, true);
    release_holders(reports, speaker);
    /* An array's other tasks would speak before this one has reported. */
    mark_told(watch, step, &message, step->array_job);
    text_set(watch->speaker, speaker->node);
    watch->tries++;
    watch->released = speaker->holding;
    watch->ordered_at = now;
    return now + REPEAT;
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct watch *watch = context;
    struct step_reports reports = {0};
    int64_t now = clock_steady();
    steps_load(watch->key, &reports);
    int64_t due = reports.count ? tell(watch, &reports, now) : 0;
    step_reports_free(&reports);
    watch->cost = clock_steady() - now;
    if (due)
        timer_set(watch->timer, due - now);
    else
        watch_end(watch);
}

static struct watch *watch_begin(int64_t key)
{
    struct watch *watch = calloc(1, sizeof *watch);
    if (!watch)
        return NULL;
    *watch = (struct watch){.key = key, .began = clock_steady()};
    TAILQ_INSERT_TAIL(&watches, watch, link);
    watch->timer = evtimer_new(hub_service.base, on_timer, watch);
    if (watch->timer && tsearch(watch, &watches_by_step, compare_watches))
        return watch;
    watch_end(watch);
    return NULL;
}

void user_messages_notice(int64_t key, bool troubled)
{
    struct watch **known = tfind(&key, &watches_by_step, compare_watches);
    struct watch *watch = known ? *known : troubled ? watch_begin(key) : NULL;
    /* A step of thousands of nodes is not judged again for each of them. */
    if (watch)
        timer_hasten(watch->timer, max64(SETTLE, 4 * watch->cost));
}

void user_messages_print(const struct step_reports *reports, const struct names *silent,
                         const struct buf *lines)
{
    const struct step *step = &reports->at[0].step;
    struct message_to_user message = {.report = *lines};
    const struct step_report *speaker = NULL;
    if (!config_speaks_to(hub_config(), (uid_t)step->uid, step->partition))
        return;
    array_each (report, reports)
        speaker = !speaker && !step->unheard && step_report_can_speak(report) &&
                          !names_has(silent, report->node)
                      ? report
                      : speaker;
    if (speaker)
        order_say(speaker, &message, false);
    else
        tell_through_job(step, &message);
}

void user_messages_close(void)
{
    while (!TAILQ_EMPTY(&watches))
        watch_end(TAILQ_FIRST(&watches));
}
