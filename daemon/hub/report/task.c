#include "hub/report/task.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/user.h"
#include "hub/cluster/hit_list.h"
#include "hub/cluster/node_table.h"
#include "hub/core/privacy.h"
#include "hub/core/service.h"
#include "hub/db/outcomes.h"
#include "hub/drain/controller.h"
#include "hub/jobs/ending.h"
#include "hub/jobs/outcomes.h"
#include "hub/report/compute.h"
#include "hub/slurm/view.h"
#include "hub/suspects/suspect_search.h"
#include "lib/worker.h"

#define POLL (SECOND / 100)
#define MAX_USERS_TASKS 2 /* at a time, of those who are not admins; the others wait */

enum stage { QUEUED, READ_HISTORY, READ_HITS, READ_STARTS, AWAIT_SUSPECTS, COMPUTE, DONE };

struct report_task {
    struct report_order order;
    enum stage stage;
    bool has_slot; /* it counts against MAX_USERS_TASKS */
    bool awaits_search;
    int64_t began; /* on the steady clock */
    int64_t last_action;
    struct row_cursor hits, starts;
    int64_t starts_from, starts_read;
    struct report_facts facts;
    struct event *timer;
    struct worker *worker;
    struct buf output;
};

static int users_tasks;

static void release_slot(struct report_task *task)
{
    users_tasks -= task->has_slot;
    task->has_slot = false;
}

static bool take_slot(struct report_task *task)
{
    if (is_admin(task->order.reader))
        return true;
    task->has_slot = users_tasks < MAX_USERS_TASKS;
    users_tasks += task->has_slot;
    return task->has_slot;
}

/* Jobs are read only from the first drain of a dry run on. */
static bool read_history(struct report_task *task)
{
    struct history_entries *history = &task->facts.history;
    size_t first = history->count;
    bool more = db_report_read_history(&task->last_action, history);
    for (const struct history_entry *entry; first < history->count; first++) {
        entry = &history->at[first];
        if (entry->dry_run)
            task->starts_from = min64(task->starts_from, max64(entry->time, task->order.since));
        else if (entry->time < task->order.since && text_equal(entry->verb, "drain"))
            task->starts_from = INT64_MAX; /* draining was on before the period */
    }
    return more;
}

static bool read_hits(struct report_task *task)
{
    struct job_hits *hits = &task->facts.hits;
    size_t kept = hits->count;
    bool more = db_report_read_hits(&task->hits, hits);
    for (size_t i = kept; i < hits->count; i++) {
        if (hit_is_visible(hits->at[i].uid, task->order.reader)) {
            hits->at[kept++] = hits->at[i];
        } else {
            free(hits->at[i].node);
            free(hits->at[i].code);
        }
    }
    hits->count = kept;
    return more;
}

static void add_start(const struct outcome_record *outcome, void *context)
{
    struct report_task *task = context;
    task->starts_read++;
    if (outcome->started >= task->starts_from && hit_is_visible(outcome->uid, task->order.reader))
        *array_push(&task->facts.starts) = (struct job_start){
            outcome->started, xstrdup(outcome->nodes), outcome->ending > ENDING_PASSED};
}

static bool read_starts(struct report_task *task)
{
    if (task->starts_from == INT64_MAX || !db_outcomes_read(&task->starts, add_start, task) ||
        task->starts.time < task->starts_from)
        return false;
    if (task->starts_read >= MAX_REPORT_STARTS)
        task->facts.starts_since = task->starts.time;
    return task->starts_read < MAX_REPORT_STARTS;
}

static void write_report(void *context)
{
    struct report_task *task = context;
    CLEANUP(cluster_report_free) struct cluster_report report = {0};
    auto_buf struct buf text = {0};
    worker_lower_priority();
    report_compute(&task->facts, user_name, &report);
    findings_redact(&report.waiting, task->order.reader);
    findings_redact(&report.findings, task->order.reader);
    if (task->order.as_text)
        cluster_report_render(&report, &text);
    auto_free char *json =
        task->order.as_text ? NULL : codec_print(&cluster_report_schema, &report);
    fputs(json ? json : buf_text(&text), stdout);
}

static void on_written(void *context, const struct work_done *done)
{
    struct report_task *task = context;
    task->worker = NULL;
    task->stage = DONE;
    release_slot(task);
    if (work_succeeded(done))
        buf_add(&task->output, done->output.data, done->output.length);
    else
        log_error("cannot make a report: %s",
                  text_or(done->failure, text_or(done->errors, "its process died")));
    task->order.done(task->order.context);
}

static void start_child(struct report_task *task)
{
    struct report_facts *facts = &task->facts;
    facts->cluster = node_table();
    facts->config = hub_config();
    facts->blames = &drain_plan()->blames;
    facts->now = policy_time();
    facts->since = min64(task->order.since, facts->now);
    drain_findings(&facts->site);
    db_suspects_load(&facts->suspects);
    array_each (suspect, &facts->suspects)
        if (slurm_hides(task->order.reader, PRIVATE_JOBS) && finding_evidence(suspect, "jobs"))
            finding_set_text(suspect, "jobs", "");
    task->worker = worker_call(&hub_service, write_report, REPORT_DEADLINE, on_written, task);
    report_facts_free(facts);
}

static bool awaits_suspects(const struct report_task *task)
{
    return task->awaits_search && suspect_search_is_running() &&
           clock_steady() - task->began < task->order.suspects_wait;
}

static void on_step(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct report_task *task = context;
    if (drain_has_priority()) {
        timer_set(task->timer, POLL);
        return;
    }
    bool waits = task->stage == QUEUED ? !take_slot(task)
                                       : task->stage == AWAIT_SUSPECTS && awaits_suspects(task);
    bool more = task->stage == READ_HISTORY  ? read_history(task)
                : task->stage == READ_HITS   ? read_hits(task)
                : task->stage == READ_STARTS ? read_starts(task)
                                             : waits;
    task->stage += !more;
    if (task->stage == COMPUTE)
        start_child(task);
    else
        timer_set(task->timer, waits ? POLL : 0);
}

struct report_task *report_task_begin(const struct report_order *order)
{
    struct report_task *task = xcalloc(1, sizeof *task);
    *task = (struct report_task){.order = *order,
                                 .began = clock_steady(),
                                 .hits = {order->since, 0},
                                 .starts = {INT64_MAX, 0},
                                 .starts_from = INT64_MAX,
                                 .timer = timer_new(&hub_service, on_step, task)};
    /* A search that is known to take longer than the wait is left to the hourly one. */
    const struct suspect_result *last = suspect_search_result();
    task->awaits_search = last->took < order->suspects_wait;
    if (task->awaits_search && (task->began >= last->cached_until || is_admin(order->reader)))
        suspect_search_begin();
    else
        outcomes_catch_up();
    timer_set(task->timer, 0);
    return task;
}

const struct buf *report_task_output(const struct report_task *task)
{
    return task->stage == DONE ? &task->output : NULL;
}

void report_task_free(struct report_task *task)
{
    if (!task)
        return;
    release_slot(task);
    worker_cancel(task->worker);
    event_free(task->timer);
    report_facts_free(&task->facts);
    buf_free(&task->output);
    free(task);
}
