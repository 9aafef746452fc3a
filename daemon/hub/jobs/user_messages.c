/* Connects delivery/sender.h to the hub: loads a step's messages and their records, runs the sender
 * on a timer, stores what it changed, and performs its actions. */
#include "hub/jobs/user_messages.h"

#include "base/clock.h"
#include "base/map.h"
#include "hub/cluster/node_session.h"
#include "hub/cluster/node_table.h"
#include "hub/core/service.h"
#include "hub/db/db.h"
#include "hub/db/hangs.h"
#include "hub/db/identity.h"
#include "hub/db/messages.h"
#include "hub/db/steps.h"
#include "hub/jobs/step_cache.h"
#include "hub/jobs/step_performance.h"
#include "hub/jobs/steps.h"
#include "hub/slurm/commands.h"
#include "job/node_failure.h"
#include "job/performance.h"

#define SETTLE 20                   /* lets reports that arrive together be judged together */
#define RESUME_WITHIN (10 * MINUTE) /* at a start, older steps wait for their next report */
#define MAX_NOTIFYING 8

struct delivery {
    int64_t key;
    UT_hash_handle hh;
    struct sender *sender;
    struct event *timer;
    int64_t cost;             /* how long the latest run took */
    bool has_sent;            /* it may have records of messages in flight */
    bool preloads;            /* its step has run for long, so its reports are not cached */
    struct worker *notifying; /* scontrol */
    /* Where its latest message was queued. */
    char queued_node[MAX_HOST_NAME + 1];
    struct step_address queued_step;
};

static struct delivery *deliveries;
static int notifying_count;
static int64_t *shown_counts; /* by row of `codes` */

/* Each task of an array runs on its own nodes, so each is told of their failure. */
static struct label own_job_scope(const struct step *step)
{
    struct step alone = *step;
    alone.array_job = 0;
    return message_scope(&alone, SEVERITY_WARN);
}

/* `finding` is NULL for a text. */
static struct label scope_of(const struct step *step, const struct finding *finding)
{
    return finding && node_failure_is_notice(finding)
               ? own_job_scope(step)
               : message_scope(step, finding ? finding->severity : SEVERITY_FAIL);
}

/* A node acknowledges an id without its severity, so it counts in both scopes. */
void user_messages_shown(int64_t key, const struct step *step, const char *id)
{
    auto_free char *code = xalloc(strndup(id, strcspn(id, "#")));
    const struct code *known = code_find(code);
    db_message_shown(key, message_scope(step, SEVERITY_WARN).text, id);
    if (step->array_job && known->name && !code_has(code, FLAG_ABOUT_JOB))
        db_message_shown(key, own_job_scope(step).text, id);
    if (!db_message_shown(key, message_scope(step, SEVERITY_FAIL).text, id) || !known->name)
        return;
    if (!shown_counts)
        shown_counts = xcalloc(code_table_size, sizeof *shown_counts);
    shown_counts[known - codes]++;
}

int64_t user_messages_shown_count(size_t row)
{
    return shown_counts ? shown_counts[row] : 0;
}

static bool is_enabled(const struct step *step)
{
    return config_speaks_to(hub_config(), (uid_t)step->uid, step->partition);
}

/* NULL if the finding is shown only on request. */
static const char *message_id(const struct finding *finding, const struct verdict_states *hangs)
{
    if (!finding_is_about_world(finding))
        return verdict_is_news(finding) ? finding->code : NULL;
    const struct verdict_state *hang = verdict_states_find(hangs, finding->subject);
    return hang ? hang->message_id : NULL;
}

static struct message_record record_of(int64_t key, const struct step *step, const char *id,
                                       const struct finding *finding)
{
    return id && is_enabled(step) ? db_message_record(key, scope_of(step, finding).text, id)
                                  : (struct message_record){MESSAGE_SHOWN};
}

/* Each step on a failing node has its faults. Those that one step has shown are not repeated. */
static void drop_shown_faults(struct findings *findings, const struct findings *shown)
{
    for (size_t i = findings->count; i-- > 0;) {
        const struct finding *fault = findings_find(shown, findings->at[i].code);
        if (fault && text_equal(fault->nodes, findings->at[i].nodes))
            findings_remove(findings, i);
    }
}

/* A failed script shows what is left of all its job's steps. */
static void judge_whole_job(const struct step *script, struct verdict_states *hangs,
                            struct findings *out)
{
    CLEANUP(job_query_free)
    struct job_query query = {
        .name = {script->job, -1, -1}, .uid = script->uid, .generation = script->generation};
    job_query_load(&query);
    job_query_judge(&query);
    auto_findings struct findings shown_faults = {0};
    job_query_each (step, &query) {
        const struct step *own = &step->reports.at[0].step;
        CLEANUP(verdict_states_free) struct verdict_states own_hangs = {0};
        if (step_job(own) != script->job || own->restart != script->restart)
            findings_free(&step->findings);
        db_hangs_load(step->key, &own_hangs);
        for (size_t i = step->findings.count; i-- > 0;) {
            const struct finding *finding = &step->findings.at[i];
            const char *id = message_id(finding, &own_hangs);
            if (record_of(step->key, own, id, finding).state != MESSAGE_SHOWN)
                continue;
            if (id && step_has_ranks(own) && !code_has(finding->code, FLAG_ABOUT_JOB))
                findings_copy(&shown_faults, finding);
            findings_remove(&step->findings, i);
        }
        if (step->findings.count)
            db_hangs_load(step->key, hangs);
    }
    job_query_collect(&query, out);
    drop_shown_faults(out, &shown_faults);
}

/* mpirun's ranks can be listed once they have been surveyed. The batch step may print the lists of
 * many mpiruns, so each has its own id. */
static void add_layout_report(int64_t key, const struct step_reports *reports,
                              const struct findings *verdict, struct user_messages *messages)
{
    const struct step_report *first = &reports->at[0];
    if (!first->step.report ||
        !(placement_has_ranks(first->placement) || (step_has_ranks(&first->step) && !first->proxy)))
        return;
    auto_free char *id = first->proxy
                             ? text_format(LAYOUT_REPORT_ID "#%lld", (long long)first->step.id)
                             : xstrdup(LAYOUT_REPORT_ID);
    struct message_record record =
        db_message_record(key, message_scope(&first->step, SEVERITY_FAIL).text, id);
    if (record.state == MESSAGE_SHOWN)
        return;
    struct node_lookup nodes = node_table_lookup();
    struct buf text = {0};
    verdict_report(reports, &nodes, verdict, &text);
    struct user_message *message = user_messages_add(messages, id, NULL);
    message->text = buf_take(&text);
    message->record = record;
}

/* srun prints a step's performance as it ends, unless mpirun discards its output. */
static void add_performance_report(int64_t key, const struct step_reports *reports,
                                   struct user_messages *messages)
{
    const struct step *step = &reports->at[0].step;
    if (!step->report || !step->unheard || !verdict_has_ended(reports))
        return;
    auto_free char *id = text_format(LAYOUT_REPORT_ID "#end-%lld", (long long)step->id);
    struct message_record record =
        db_message_record(key, message_scope(step, SEVERITY_FAIL).text, id);
    if (record.state == MESSAGE_SHOWN)
        return;
    CLEANUP(job_query_free)
    struct job_query query = {
        .name = {step_job(step), -1, -1}, .uid = step->uid, .generation = step->generation};
    job_query_load(&query);
    CLEANUP(performance_free)
    struct performance summary = step_performance(&query, &(struct queried_step){key, *reports});
    if (!summary.lines.count)
        return;
    struct buf text = {0};
    performance_render(&summary, step_name(step).text, &text);
    struct user_message *message = user_messages_add(messages, id, NULL);
    message->text = buf_take(&text);
    message->record = record;
}

/* Fills in the input's messages and `end_step`. */
static void load_messages(int64_t key, struct sender_input *input)
{
    const struct step_reports *reports = input->reports;
    const struct step *step = &reports->at[0].step;
    auto_findings struct findings verdict = {0};
    CLEANUP(verdict_states_free) struct verdict_states hangs = {0};
    if (!step_has_ranks(step) && step_report_has_failed_task(&reports->at[0])) {
        judge_whole_job(step, &hangs, &verdict);
    } else {
        steps_verdict(key, reports, &verdict);
        db_hangs_load(key, &hangs);
    }
    add_layout_report(key, reports, &verdict, input->messages);
    add_performance_report(key, reports, input->messages);
    array_each (finding, &verdict) {
        const char *id = message_id(finding, &hangs);
        struct message_record record = record_of(key, step, id, finding);
        if (record.state == MESSAGE_SHOWN)
            continue;
        struct user_message *message = user_messages_add(input->messages, id, finding);
        message->is_hang = finding_is_about_world(finding);
        message->record = record;
    }
    input->end_step = step->strict && step_has_ranks(step) && is_enabled(step) &&
                      findings_have_family(&verdict, FAMILY_LAUNCH, SEVERITY_FAIL);
}

static void store_records(struct delivery *delivery, const struct step *step,
                          const struct user_messages *messages)
{
    bool changed = false;
    array_each (message, messages)
        changed |= message->record_changed;
    if (!changed)
        return;
    db_begin(false);
    array_each (message, messages) {
        if (message->record.state == MESSAGE_SHOWN)
            user_messages_shown(delivery->key, step, message->id);
        else if (message->record_changed)
            db_message_sent(delivery->key, scope_of(step, message->findings.at).text, message->id,
                            message->record.recipient);
    }
    db_commit();
    delivery->has_sent = true;
}

/* A node that comes back must not print what has since gone to another recipient. */
static void withdraw(struct delivery *delivery)
{
    struct node *node = cluster_find(node_table(), delivery->queued_node);
    if (node)
        node_withdraw_messages(node, &delivery->queued_step);
    delivery->queued_node[0] = '\0';
}

static void run(struct delivery *delivery);

static void on_notified(void *context, const struct work_done *done)
{
    struct delivery *delivery = context;
    if (!work_succeeded(done))
        log_debug("scontrol notify failed: %s", text_or(done->errors, text_or(done->failure, "")));
    delivery->notifying = NULL;
    notifying_count--;
    sender_notified(delivery->sender, work_succeeded(done));
    run(delivery);
}

/* Slurm delivers by job id, and a report can arrive after the id has been reused. */
static void notify(struct delivery *delivery, const struct step *step, const char *lines)
{
    struct job_identity latest = identity_latest_with_id(step_job(step));
    withdraw(delivery);
    if (latest.uid != step->uid || latest.generation != step->generation ||
        notifying_count >= MAX_NOTIFYING) {
        sender_notified(delivery->sender, false);
        return;
    }
    notifying_count++;
    delivery->notifying = slurm_notify(step_job(step), lines, on_notified, delivery);
}

static void show(struct delivery *delivery, const struct step_report *report,
                 const struct command_message *message)
{
    if (message->findings.count || message->text) {
        log_debug("step %s: %s is to show %s", step_name(&report->step).text, report->node,
                  message->id ? message->id : message->findings.at[0].code);
        if (!text_equal(delivery->queued_node, report->node) ||
            delivery->queued_step.id != report->step.id)
            withdraw(delivery);
        text_set(delivery->queued_node, report->node);
        delivery->queued_step = step_address_of(&report->step);
    }
    steps_send_command(report, &(struct node_command){COMMAND_SAY, .message = *message});
}

/* Returns when to run again, or 0 if the delivery is over. */
static int64_t run_sender(struct delivery *delivery, const struct step_reports *reports,
                          int64_t now)
{
    const struct step *step = &reports->at[0].step;
    CLEANUP(step_reports_free) struct step_reports script = {0};
    CLEANUP(user_messages_free) struct user_messages messages = {0};
    CLEANUP(sender_actions_free) struct sender_actions actions = {0};
    struct sender_input input = {reports, .messages = &messages};
    bool is_over = verdict_has_ended(reports) && !reports->at[0].proxy;
    int64_t due = is_over ? 0 : sender_ready_at(delivery->sender, reports, now);
    if (due)
        return due;
    if (!is_over || delivery->has_sent)
        load_messages(delivery->key, &input);
    if (messages.count)
        steps_load(db_step_batch_key(step), &script);
    input.script = script.at;
    due = sender_run(delivery->sender, &input, now, &actions);
    store_records(delivery, step, &messages);
    array_each (action, &actions) {
        if (action->type == SENDER_SHOW)
            show(delivery, action->report, &action->command);
        else if (action->type == SENDER_LOOK)
            steps_send_command(action->report, &(struct node_command){COMMAND_LOOK});
        else if (action->type == SENDER_FLUSH)
            steps_flush(reports);
        else
            notify(delivery, step, action->command.text);
    }
    return due;
}

static void delivery_free(struct delivery *delivery)
{
    HASH_DEL(deliveries, delivery);
    notifying_count -= delivery->notifying != NULL;
    worker_cancel(delivery->notifying);
    sender_free(delivery->sender);
    event_free(delivery->timer);
    free(delivery);
}

static void run(struct delivery *delivery)
{
    CLEANUP(step_reports_free) struct step_reports reports = {0};
    int64_t now = clock_steady();
    if (delivery->preloads && !step_cache_preload(delivery->key)) {
        timer_set(delivery->timer, 0);
        return;
    }
    delivery->preloads = false;
    steps_load(delivery->key, &reports);
    int64_t due = reports.count ? run_sender(delivery, &reports, now) : 0;
    delivery->cost = clock_steady() - now;
    if (due) {
        timer_set(delivery->timer, due - now);
        return;
    }
    if (delivery->has_sent) {
        withdraw(delivery);
        db_begin(false);
        db_messages_abandon(delivery->key);
        db_commit();
    }
    delivery_free(delivery);
}

static void on_timer(evutil_socket_t fd, short what, void *delivery)
{
    (void)fd, (void)what;
    run(delivery);
}

static struct delivery *find(int64_t key)
{
    struct delivery *delivery;
    HASH_FIND(hh, deliveries, &key, sizeof key, delivery);
    return delivery;
}

void user_messages_notice(int64_t key, bool may_have_messages)
{
    struct delivery *delivery = find(key);
    if (!delivery && may_have_messages) {
        delivery = xcalloc(1, sizeof *delivery);
        delivery->key = key;
        delivery->sender = sender_new(clock_steady());
        delivery->timer = xalloc(evtimer_new(hub_service.base, on_timer, delivery));
        HASH_ADD(hh, deliveries, key, sizeof key, delivery);
    }
    /* A step of thousands of nodes is not judged again for each report. */
    if (delivery)
        timer_hasten(delivery->timer, max64(SETTLE, 4 * delivery->cost));
}

void user_messages_notice_hang(int64_t key, const struct names *silent)
{
    user_messages_notice(key, true);
    find(key)->preloads = db_step_has_reports(key, LARGE_NODE_COUNT);
    sender_avoid(find(key)->sender, silent);
}

void user_messages_take(struct queried_step *step)
{
    const struct step *own = &step->reports.at[0].step;
    const struct delivery *delivery = find(step->key);
    CLEANUP(verdict_states_free) struct verdict_states hangs = {0};
    db_hangs_load(step->key, &hangs);
    for (size_t i = step->findings.count; i-- > 0;) {
        const struct finding *finding = &step->findings.at[i];
        struct message_record record =
            record_of(step->key, own, message_id(finding, &hangs), finding);
        if (!sender_leaves_to_srun(delivery ? delivery->sender : NULL, &step->reports, &record,
                                   clock_steady()))
            findings_remove(&step->findings, i);
    }
    array_each (finding, &step->findings)
        user_messages_shown(step->key, own, message_id(finding, &hangs));
}

static void resume(int64_t key)
{
    user_messages_notice(key, true);
    find(key)->has_sent = true;
}

void user_messages_open(void)
{
    db_messages_unfinished(clock_wall() - RESUME_WITHIN, resume);
}

void user_messages_close(void)
{
    struct delivery *delivery, *next;
    HASH_ITER (hh, deliveries, delivery, next)
        delivery_free(delivery);
    free(shown_counts);
    shown_counts = NULL;
}
