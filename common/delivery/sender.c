/* When a step's messages are sent, and to whom.
 *
 * The hub waits briefly for the step's other nodes, so that one message covers all of them. Then a
 * node with a running or waiting task prints it. With no such node, srun asks for it as it exits.
 * mpirun's srun does not fail, and Open MPI discards its output, so there the batch step prints, or
 * salloc through `scontrol notify`.
 */
#include "delivery/sender.h"

#include "base/alloc.h"
#include "job/crash.h"
#include "job/verdict.h"

#define GATHER (3 * SECOND / 2)     /* the longest wait for the other nodes' reports */
#define GATHER_HOLDING 500          /* the same while a node's slurmstepd waits for the hub */
#define GATHER_BINDING 300          /* the nodes find a bad binding at about the same time */
#define FEW_NODES 64                /* so many can report within GATHER_HOLDING */
#define LOOK_AFTER (5 * SECOND / 2) /* by then a cancel has reached every rank */
#define MAX_TRIES (6 * FAILOVER_TRIES)
#define MAX_NOTIFY_FAILURES 10 /* most often the job has ended */

struct sender {
    int64_t began, gathering_since, crashed_at;
    bool looked; /* the nodes were asked whether their tasks still run */
    int64_t assigned_at, sent_at;
    int64_t released; /* the `holding` that the latest command ended */
    int tries, unanswered, notify_failures;
    enum { NOTIFY_IDLE, NOTIFY_RUNNING, NOTIFY_SUCCEEDED } notify;
    struct names avoided;
};

struct user_message *user_messages_add(struct user_messages *messages, const char *id,
                                       const struct finding *finding)
{
    struct user_message *message = xalloc(array_push(messages));
    text_set(message->id, id);
    if (finding)
        findings_copy(&message->findings, finding);
    return message;
}

void user_messages_free(struct user_messages *messages)
{
    array_each (message, messages) {
        findings_free(&message->findings);
        free(message->text);
    }
    free(messages->at);
    *messages = (struct user_messages){0};
}

void sender_actions_free(struct sender_actions *actions)
{
    array_each (action, actions) {
        findings_free(&action->command.findings);
        free(action->command.text);
        free(action->command.id);
    }
    free(actions->at);
    *actions = (struct sender_actions){0};
}

struct sender *sender_new(int64_t now)
{
    struct sender *sender = xcalloc(1, sizeof *sender);
    sender->began = now;
    return sender;
}

void sender_free(struct sender *sender)
{
    if (sender)
        names_free(&sender->avoided);
    free(sender);
}

void sender_notified(struct sender *sender, bool succeeded)
{
    sender->notify = succeeded ? NOTIFY_SUCCEEDED : NOTIFY_IDLE;
    sender->notify_failures += !succeeded;
}

void sender_avoid(struct sender *sender, const struct names *nodes)
{
    names_free(&sender->avoided);
    array_each (node, nodes)
        names_add(&sender->avoided, *node);
}

static struct command_message *add_action(struct sender_actions *actions,
                                          enum sender_action_type type,
                                          const struct step_report *report)
{
    struct sender_action *action = xalloc(array_push(actions));
    *action = (struct sender_action){type, report};
    return &action->command;
}

static void set_record(struct user_message *message, enum message_state state,
                       const char *recipient)
{
    message->record_changed |=
        state != message->record.state || !text_equal(recipient, message->record.recipient);
    message->record.state = state;
    text_set(message->record.recipient, recipient);
}

static bool was_sent_to(const struct user_message *message, const char *recipient)
{
    return message->record.state == MESSAGE_SENT &&
           text_equal(message->record.recipient, recipient);
}

static const struct step_report *running_node(const struct step_reports *reports, const char *name)
{
    array_each (report, reports)
        if (!report->ended && text_equal(report->node, name))
            return report;
    return NULL;
}

/* The step's own nodes acknowledge in their reports, and the hub records that as it stores them. */
static void take_acknowledgements(struct sender *sender, const struct sender_input *input)
{
    array_each (message, input->messages)
        if ((was_sent_to(message, RECIPIENT_SLURM) && sender->notify == NOTIFY_SUCCEEDED) ||
            (was_sent_to(message, RECIPIENT_SCRIPT) && input->script &&
             names_has(&input->script->shown, message->id)))
            set_record(message, MESSAGE_SHOWN, "");
    sender->notify = NOTIFY_IDLE;
}

/* A large step's nodes stop waiting by themselves sooner than they could all be released. */
static void release(const struct step_report *report, struct sender_actions *actions)
{
    if (report->holding && !report->ended && report->step.node_count < LARGE_NODE_COUNT)
        add_action(actions, SENDER_SHOW, report)->release = report->holding;
}

static void release_all(const struct step_reports *reports, const struct step_report *except,
                        struct sender_actions *actions)
{
    array_each (report, reports)
        if (report != except)
            release(report, actions);
}

static bool have_unsent(const struct user_messages *messages, const char *family)
{
    array_each (message, messages)
        if (message->record.state == MESSAGE_UNSENT && !message->is_hang &&
            text_after(message->id, family))
            return true;
    return false;
}

/* A step that dies soon after a crash is left to srun, which can count the ranks that followed. A
 * killed rank is a crash only if others outlive it. Returns when the wait is over, or 0. */
static int64_t wait_after_crash(struct sender *sender, const struct sender_input *input,
                                int64_t now, struct sender_actions *actions)
{
    const struct step_report *first = &input->reports->at[0];
    bool is_script = !step_has_ranks(&first->step), under_mpirun = first->proxy || is_script;
    bool undecided = !sender->looked && crash_is_undecided(input->reports);
    /* A script may end with 0 as soon as its torchrun has exited, and then nothing can print. */
    if (is_script &&
        (step_report_has_failed_task(first) || first->torchrun.outcome == TORCHRUN_FAILED))
        return 0;
    if ((!undecided || under_mpirun) && !have_unsent(input->messages, "crash."))
        return 0;
    if (!sender->crashed_at) {
        sender->crashed_at = now;
        add_action(actions, SENDER_FLUSH, NULL);
    }
    int64_t wait = under_mpirun ? GATHER_HOLDING : undecided ? LOOK_AFTER : GATHER;
    if (now < sender->crashed_at + wait)
        return sender->crashed_at + wait;
    sender->looked |= undecided;
    array_each (report, input->reports)
        if (undecided && !report->ended)
            add_action(actions, SENDER_LOOK, report);
    return 0;
}

/* Returns until when to wait for the other nodes' reports, or 0. */
static int64_t wait_for_reports(struct sender *sender, const struct step_reports *reports,
                                int64_t now, struct sender_actions *actions)
{
    bool holding = false, complete = verdict_launch_is_in(reports);
    if (!sender->gathering_since) {
        sender->gathering_since = now;
        add_action(actions, SENDER_FLUSH, NULL);
    }
    /* A failed task makes srun ask, so its node need not wait, and the hub need not hurry. */
    array_each (report, reports) {
        bool srun_asks =
            step_has_ranks(&report->step) && !report->proxy && step_report_has_failed_task(report);
        if (srun_asks && !report->step.strict && !complete)
            release(report, actions);
        holding |= report->holding && !srun_asks;
    }
    bool hurried = holding && reports->at[0].step.node_count <= FEW_NODES;
    int64_t wait = !complete                        ? (hurried ? GATHER_HOLDING : GATHER)
                   : !holding && reports->count > 1 ? GATHER_BINDING
                                                    : 0;
    return now < sender->gathering_since + wait ? sender->gathering_since + wait : 0;
}

int64_t sender_ready_at(const struct sender *sender, const struct step_reports *reports,
                        int64_t now)
{
    bool early = reports->at[0].step.node_count >= LARGE_NODE_COUNT &&
                 !verdict_launch_is_in(reports) && now < sender->began + GATHER;
    return early ? sender->began + GATHER : 0;
}

/* What is ready to be sent in one run. */
struct batch {
    struct user_messages *messages;
    bool waiting;         /* only hangs and retries are ready */
    size_t count;         /* the messages that are ready */
    bool has_new;         /* one of them has never been sent */
    bool has_hang;        /* one of them is a hang */
    const char *assigned; /* the recipient of those that were sent, or NULL */
};

static bool is_ready(const struct batch *batch, const struct user_message *message)
{
    return message->record.state == MESSAGE_SENT ||
           (message->record.state == MESSAGE_UNSENT && (message->is_hang || !batch->waiting));
}

static struct batch select_batch(struct user_messages *messages, bool waiting)
{
    struct batch batch = {messages, waiting};
    array_each (message, messages) {
        if (!is_ready(&batch, message))
            continue;
        batch.count++;
        batch.has_hang |= message->is_hang;
        if (message->record.state == MESSAGE_SENT)
            batch.assigned = message->record.recipient;
        else
            batch.has_new = true;
    }
    return batch;
}

/* Prefers a node that waits for the hub, since it cannot end before it has printed. */
static const struct step_report *choose_node(const struct step_reports *reports,
                                             const struct names *avoided)
{
    const struct step_report *chosen = NULL;
    array_each (report, reports) {
        if (!step_report_can_show(report) || names_has(avoided, report->node))
            continue;
        if (report->holding)
            return report;
        chosen = chosen ? chosen : report;
    }
    return chosen;
}

/* A node that was sent a message may have printed it, so it keeps it until it ends or times out. */
static const struct step_report *keep_or_choose_node(struct sender *sender,
                                                     const struct step_reports *reports,
                                                     const struct batch *batch, bool timed_out)
{
    const struct step_report *assigned = running_node(reports, batch->assigned);
    if (assigned && !timed_out)
        return assigned;
    if (assigned)
        names_add(&sender->avoided, assigned->node);
    const struct step_report *node = choose_node(reports, &sender->avoided);
    if (node || batch->has_hang || reports->at[0].proxy)
        return node;
    return assigned ? assigned : choose_node(reports, &(struct names){0});
}

/* NULL if nobody can print now. */
static const char *choose_recipient(const struct sender *sender, const struct sender_input *input,
                                    const struct batch *batch, const struct step_report *node)
{
    const struct step_report *first = &input->reports->at[0], *script = input->script;
    if (text_equal(batch->assigned, RECIPIENT_SCRIPT) && script && !script->ended)
        return RECIPIENT_SCRIPT;
    if (node && !first->step.unheard)
        return node->node;
    if (!first->step.unheard && !first->proxy && !batch->has_hang)
        return NULL;
    if (script)
        return step_report_can_show(script) ? RECIPIENT_SCRIPT : NULL;
    return sender->notify_failures < MAX_NOTIFY_FAILURES ? RECIPIENT_SLURM : NULL;
}

static void send_by_notify(struct sender *sender, const struct batch *batch,
                           struct sender_actions *actions)
{
    auto_buf struct buf lines = {0};
    array_each (message, batch->messages) {
        if (!is_ready(batch, message))
            continue;
        buf_puts(&lines, text_or(message->text, ""));
        findings_render(&message->findings, &lines);
        set_record(message, MESSAGE_SENT, RECIPIENT_SLURM);
    }
    add_action(actions, SENDER_NOTIFY, NULL)->text = buf_take(&lines);
    sender->notify = NOTIFY_RUNNING;
}

/* Findings that are known by their codes share one command. Returns the last command. */
static struct command_message *send_to_node(const struct batch *batch, const char *recipient,
                                            const struct step_report *report,
                                            struct sender_actions *actions)
{
    struct findings by_code = {0};
    array_each (message, batch->messages) {
        if (!is_ready(batch, message))
            continue;
        set_record(message, MESSAGE_SENT, recipient);
        if (!message->is_hang && !message->text) {
            findings_append(&by_code, &message->findings);
            continue;
        }
        struct command_message *command = add_action(actions, SENDER_SHOW, report);
        text_replace(&command->id, message->id);
        text_replace(&command->text, message->text);
        findings_append(&command->findings, &message->findings);
    }
    struct command_message *command = add_action(actions, SENDER_SHOW, report);
    command->findings = by_code;
    return command;
}

/* Returns when to retry, or 0 if nobody is left to send to. */
static int64_t send_batch(struct sender *sender, const struct sender_input *input,
                          const struct batch *batch, int64_t now, struct sender_actions *actions)
{
    bool retry_due = !sender->sent_at || now >= sender->sent_at + RETRY_INTERVAL;
    bool timed_out = retry_due && sender->unanswered >= FAILOVER_TRIES;
    const struct step_report *node = keep_or_choose_node(sender, input->reports, batch, timed_out);
    const char *recipient = batch->count ? choose_recipient(sender, input, batch, node) : NULL;
    bool reassigned = recipient && !text_equal(recipient, batch->assigned);
    if (!recipient && !node)
        return 0;
    if (!retry_due && !(recipient && (batch->has_new || reassigned)) &&
        !(node && node->holding > sender->released))
        return sender->sent_at + RETRY_INTERVAL;

    if (reassigned || timed_out) {
        sender->assigned_at = now;
        sender->unanswered = 0;
    }
    sender->unanswered += retry_due || reassigned;
    sender->tries += retry_due;
    sender->sent_at = now;
    struct command_message *last = NULL;
    if (text_equal(recipient, RECIPIENT_SLURM))
        send_by_notify(sender, batch, actions);
    else if (text_equal(recipient, RECIPIENT_SCRIPT))
        send_to_node(batch, recipient, input->script, actions);
    else if (recipient)
        last = send_to_node(batch, recipient, node, actions);
    if (node && !batch->waiting) {
        last = last ? last : add_action(actions, SENDER_SHOW, node);
        last->end = input->end_step;
        last->release = node->holding;
        release_all(input->reports, node, actions);
    }
    sender->released = node ? node->holding : 0;
    /* The step's end is the only acknowledgement of `end`, and any node can bring it about. */
    if (node && !batch->count && sender->unanswered >= FAILOVER_TRIES / 3)
        names_add(&sender->avoided, node->node);
    return recipient || input->end_step ? now + RETRY_INTERVAL : 0;
}

/* A node that waits for the hub may print its own findings at any moment, so only it can print them
 * without risk of a repeat. They stay back while another node has a message in flight. */
static bool is_other_node_holding(const struct sender_input *input)
{
    const struct step_report *holder = choose_node(input->reports, &(struct names){0});
    array_each (message, input->messages)
        if (holder && holder->holding && message->record.state == MESSAGE_SENT &&
            !was_sent_to(message, holder->node) &&
            running_node(input->reports, message->record.recipient))
            return true;
    return false;
}

static int64_t earlier(int64_t a, int64_t b)
{
    return a && b ? min64(a, b) : max64(a, b);
}

int64_t sender_run(struct sender *sender, const struct sender_input *input, int64_t now,
                   struct sender_actions *actions)
{
    const struct step_reports *reports = input->reports;
    if (sender->notify == NOTIFY_RUNNING)
        return now + RETRY_INTERVAL;
    take_acknowledgements(sender, input);
    if (verdict_has_ended(reports) && !reports->at[0].proxy)
        return 0;

    /* The nodes' faults are shown with the crash. A failed launch does not wait for it. */
    int64_t due = wait_after_crash(sender, input, now, actions);
    bool waiting =
        due && have_unsent(input->messages, "crash.") && !have_unsent(input->messages, "launch.");
    bool has_work = input->end_step || (!waiting && have_unsent(input->messages, ""));
    int64_t gathered_at = has_work ? wait_for_reports(sender, reports, now, actions) : 0;
    waiting = has_work ? gathered_at || is_other_node_holding(input) : waiting;
    struct batch batch = select_batch(input->messages, waiting);
    bool given_up = sender->tries >= MAX_TRIES;
    if (given_up || (!has_work && !batch.count))
        release_all(reports, NULL, actions);
    if (given_up)
        return 0;

    /* The other step may end without printing it. */
    array_each (message, input->messages)
        if (message->record.state == MESSAGE_SENT_ELSEWHERE)
            due = earlier(due, now + RETRY_INTERVAL);
    if (batch.count || (input->end_step && !gathered_at))
        due = earlier(due, send_batch(sender, input, &batch, now, actions));
    return earlier(due, gathered_at);
}

bool sender_leaves_to_srun(const struct sender *sender, const struct step_reports *reports,
                           const struct message_record *record, int64_t now)
{
    if (reports->at[0].step.unheard || record->state != MESSAGE_SENT)
        return !reports->at[0].step.unheard && record->state == MESSAGE_UNSENT;
    if (text_equal(record->recipient, RECIPIENT_SCRIPT) ||
        text_equal(record->recipient, RECIPIENT_SLURM))
        return false;
    /* srun is the last chance, so it does not wait for a node that is slow to acknowledge. */
    return !running_node(reports, record->recipient) || !sender ||
           now >= sender->assigned_at + RETRY_INTERVAL;
}
