#include "delivery_simulation.h"

#include "base/alloc.h"
#include "job/verdict.h"
#include "spank/plugin.h"
#include "support.h"

#define RESEND_REPORT 200

struct node nodes[STEP_NODES + 1];
struct network network;
struct user_messages hangs;
struct sender *sender;
struct buf output;
int64_t now, notify_done_at;
int notify_failures, commands_sent;
bool has_script;

static struct node *current;
static int64_t sender_due, hub_down_until;
static struct buf notify_text;

/* The hub's database. */
static struct {
    struct stored_record {
        char id[MESSAGE_ID_SIZE];
        struct message_record record;
    } * at;
    size_t count;
} records;

static struct {
    struct packet {
        enum { TO_HUB_REPORT, TO_NODE_STORED, TO_NODE_COMMAND, DELIVERED } type;
        struct node *node;
        int64_t arrives, number;
        struct command_message command;
    } * at;
    size_t count;
} packets;

void slurm_spank_log(const char *line, ...)
{
    va_list arguments;
    va_start(arguments, line);
    buf_vprintf(&output, line, arguments);
    va_end(arguments);
    buf_puts(&output, "\n");
}

int times_shown(const char *text)
{
    int count = 0;
    for (const char *at = buf_text(&output); (at = strstr(at, text)); at++)
        count++;
    return count;
}

static void transmit(struct packet packet)
{
    if (random_below(100) < network.lost || packet.node - nodes == network.cut_off ||
        (packet.type == TO_NODE_COMMAND ? network.loses_commands : network.loses_reports))
        return;
    for (int copies = 1 + (random_below(100) < network.repeated); copies; copies--) {
        struct packet *copy = xalloc(array_push(&packets));
        *copy = (struct packet){packet.type, packet.node, now + random_below(network.delay + 1),
                                packet.number};
        copy->command.release = packet.command.release;
        text_replace(&copy->command.id, packet.command.id);
        text_replace(&copy->command.text, packet.command.text);
        findings_append(&copy->command.findings, &packet.command.findings);
    }
}

/* slurmstepd */

static void plugin_send(enum message_type type, const struct buf *fields)
{
    struct journal_entry *entry = xalloc(array_push(&current->journal));
    entry->type = type;
    buf_add(&entry->fields, fields->data, fields->length);
}

static void plugin_release(bool may_run)
{
    (void)may_run;
}

static void send_to_plugin(void *node, enum message_type type, const struct buf *fields)
{
    auto_buf struct buf known = {0};
    struct message message = {type, fields->data, fields->length};
    current = node;
    message_each (field, &message)
        if (!current->old_plugin || !field_value(field, "id"))
            buf_add(&known, field, strlen(field) + 1);
    output_receive(&current->plugin, &(struct message){type, known.data, known.length}, now);
}

static void run_plugin(struct node *node)
{
    current = node;
    if (!node->plugin.launched)
        output_launched(&node->plugin, &(struct message){MESSAGE_LAUNCH}, now);
    if (node->failed_at && now >= node->failed_at)
        output_task_failed(&node->plugin, (int)node->status, &(struct message){0}, false, now);
    output_tick(&node->plugin, now, node->ended_at && now >= node->ended_at);
}

/* The node daemon */

static void note_change(void *node)
{
    ((struct node *)node)->changed = true;
}

static struct node_facts no_facts(void *context, const char *name)
{
    (void)context, (void)name;
    return (struct node_facts){0};
}

void stop_daemon(struct node *node, int64_t duration)
{
    step_report_free(&node->report);
    receiver_free(&node->receiver);
    output_set_connected(&node->plugin, false);
    node->daemon_running = false;
    node->daemon_down_until = now + duration;
}

static void start_daemon(struct node *node)
{
    node->report = (struct step_report){.step = node->step,
                                        .launch = LAUNCH_CLEAN,
                                        .proxy = node->step.unheard,
                                        .resumed = node->journal_read > 0,
                                        .memory_available = -1};
    snprintf(node->report.node, sizeof node->report.node, "n%d", (int)(node - nodes) % SCRIPT + 1);
    struct task *task = xalloc(array_push(&node->report.tasks));
    task->rank = node->step.node_index;
    node->cache = (struct shown_cache){0};
    node->receiver = (struct receiver){&node->report,     &node->cache,   {no_facts},  true,
                                       !node->old_plugin, send_to_plugin, note_change, node};
    node->journal_read = 0;
    node->daemon_running = true;
    output_set_connected(&node->plugin, true);
}

static void read_journal(struct node *node)
{
    while (node->journal_read < node->journal.count) {
        struct journal_entry entry = node->journal.at[node->journal_read++];
        struct message message = {entry.type, entry.fields.data, entry.fields.length};
        node->changed = true;
        if (entry.type == MESSAGE_LAUNCH)
            receiver_ask(&node->receiver, &node->found, receiver_owes_layout(&node->receiver), now);
        if (entry.type == MESSAGE_FAILED) {
            node->report.tasks.at[0].status = node->status;
            node->report.tasks.at[0].ended = node->failed_at;
            receiver_ask_after_failure(&node->receiver, &(struct findings){0},
                                       now - node->failed_at, now);
        }
        message_each (field, &message)
            if (entry.type == MESSAGE_DISPLAYED)
                receiver_shown(&node->receiver, field_value(field, "code"));
    }
    if (node->plugin.stderr_closed && !node->report.ended) {
        node->report.ended = now;
        node->changed = true;
    }
}

static void run_daemon(struct node *node)
{
    if (!node->daemon_running)
        return;
    read_journal(node);
    if (node->changed) {
        auto_json json_object *event = json_object_new_object();
        codec_encode_into(&step_report_schema, &node->report, event);
        names_add(&node->spool, json_write(event));
        receiver_report_queued(&node->receiver, (int64_t)node->spool.count);
    }
    if (node->link.acknowledged < (int64_t)node->spool.count &&
        (node->changed || now >= node->report_sent_at + RESEND_REPORT)) {
        transmit((struct packet){TO_HUB_REPORT, node, .number = (int64_t)node->spool.count});
        node->report_sent_at = now;
    }
    node->changed = false;
    node->link.down = now < hub_down_until;
    receiver_run(&node->receiver, node->link, now);
}

/* The hub */

struct message_record *record_of(const char *id)
{
    array_each (stored, &records)
        if (text_equal(stored->id, id))
            return &stored->record;
    struct stored_record *stored = xalloc(array_push(&records));
    text_set(stored->id, id);
    return &stored->record;
}

static void load_reports(size_t first, size_t end, struct step_reports *reports)
{
    for (size_t i = first; i < end; i++) {
        if (!nodes[i].stored_report)
            continue;
        struct step_report *report = xalloc(array_push(reports));
        step_report_from_json(report, nodes[i].stored_report);
        snprintf(report->node, sizeof report->node, "n%zu", i % SCRIPT + 1);
    }
}

static void wake_sender(void)
{
    sender_due = sender ? min64(sender_due, now + 2 * TICK) : now + 2 * TICK;
    sender = sender ? sender : sender_new(now);
}

static void store_report(struct node *node, int64_t number)
{
    CLEANUP(step_reports_free) struct step_reports reports = {0};
    size_t index = (size_t)(node - nodes);
    transmit((struct packet){TO_NODE_STORED, node, .number = number});
    if (number <= node->stored)
        return;
    node->stored = number;
    json_drop(&node->stored_report);
    node->stored_report = json_tokener_parse(node->spool.at[number - 1]);
    if (index == SCRIPT)
        return;
    load_reports(index, index + 1, &reports);
    array_each (report, &reports)
        array_each (id, &report->shown)
            record_of(*id)->state = MESSAGE_SHOWN;
    wake_sender();
}

static struct user_message *add_unless_shown(struct user_messages *messages, const char *id,
                                             const struct finding *finding)
{
    if (record_of(id)->state == MESSAGE_SHOWN)
        return NULL;
    struct user_message *message = user_messages_add(messages, id, finding);
    message->record = *record_of(id);
    return message;
}

static void load_messages(const struct step_reports *reports, struct user_messages *messages)
{
    auto_findings struct findings verdict = {0};
    struct user_message *message;
    verdict_build(reports, &(struct findings){0}, &(struct node_lookup){no_facts}, &verdict);
    if (reports->at[0].step.report &&
        (message = add_unless_shown(messages, LAYOUT_REPORT_ID, NULL)))
        message->text = xstrdup("the layout\n");
    array_each (finding, &verdict)
        if (verdict_is_news(finding))
            add_unless_shown(messages, finding->code, finding);
    array_each (hang, &hangs)
        if ((message = add_unless_shown(messages, hang->id, hang->findings.at)))
            message->is_hang = true;
}

static void perform(const struct sender_action *action)
{
    if (action->type == SENDER_NOTIFY) {
        assert_false(notify_done_at);
        buf_puts(&notify_text, action->command.text);
        notify_done_at = now + TICK + random_below(2 * SECOND);
    } else if (action->type == SENDER_SHOW) {
        const struct step *step = &action->report->step;
        commands_sent++;
        transmit((struct packet){TO_NODE_COMMAND,
                                 &nodes[step_has_ranks(step) ? step->node_index : SCRIPT],
                                 .command = action->command});
    }
}

static void stop_sender(void)
{
    sender_free(sender);
    sender = NULL;
}

static void run_hub(void)
{
    CLEANUP(step_reports_free) struct step_reports reports = {0}, script = {0};
    CLEANUP(user_messages_free) struct user_messages messages = {0};
    CLEANUP(sender_actions_free) struct sender_actions actions = {0};
    if (notify_done_at && now >= notify_done_at) {
        bool succeeded = notify_failures-- <= 0;
        buf_puts(&output, succeeded ? buf_text(&notify_text) : "");
        buf_free(&notify_text);
        sender_notified(sender, succeeded);
        notify_done_at = sender_due = 0;
    }
    if (!sender || now < sender_due || now < hub_down_until)
        return;
    load_reports(0, STEP_NODES, &reports);
    load_reports(SCRIPT, SCRIPT + 1, &script);
    if (!reports.count)
        return;
    load_messages(&reports, &messages);
    sender_due =
        sender_run(sender, &(struct sender_input){&reports, script.at, &messages}, now, &actions);
    array_each (message, &messages)
        if (message->record_changed)
            *record_of(message->id) = message->record;
    array_each (action, &actions)
        perform(action);
    if (sender_due)
        return;
    stop_sender();
    array_each (stored, &records)
        if (stored->record.state == MESSAGE_SENT)
            stored->record.state = MESSAGE_UNSENT;
}

void restart_hub(int64_t duration)
{
    stop_sender();
    hub_down_until = now + duration;
    sender = sender_new(hub_down_until);
    sender_due = hub_down_until;
}

void find_hang(const char *code)
{
    auto_findings struct findings found = {0};
    findings_add(&found, code, SEVERITY_FAIL, BLAME_JOB, "verdict %zu;", hangs.count);
    user_messages_add(&hangs, format("%s#%zu", code, hangs.count), found.at);
    wake_sender();
}

void srun_asks(void)
{
    CLEANUP(step_reports_free) struct step_reports reports = {0};
    CLEANUP(user_messages_free) struct user_messages messages = {0};
    load_reports(0, STEP_NODES, &reports);
    load_messages(&reports, &messages);
    array_each (message, &messages) {
        if (!sender_leaves_to_srun(sender, &reports, &message->record, now))
            continue;
        findings_render(&message->findings, &output);
        record_of(message->id)->state = MESSAGE_SHOWN;
    }
}

/* The simulation */

static void deliver(struct packet packet)
{
    struct node *node = packet.node;
    if (packet.type == TO_HUB_REPORT && now >= hub_down_until)
        store_report(node, packet.number);
    else if (packet.type == TO_NODE_STORED)
        node->link.acknowledged = max64(node->link.acknowledged, packet.number);
    else if (packet.type == TO_NODE_COMMAND && node->daemon_running && !node->report.ended)
        receiver_show(&node->receiver, &packet.command);
    findings_free(&packet.command.findings);
    free(packet.command.id);
    free(packet.command.text);
}

void run_for(int64_t duration)
{
    for (int64_t end = now + duration; now < end; now += TICK) {
        for (struct node *node = nodes; node < nodes + STEP_NODES + has_script; node++) {
            if (!node->daemon_running && now >= node->daemon_down_until)
                start_daemon(node);
            run_plugin(node);
            run_daemon(node);
        }
        for (size_t i = packets.count; i-- > 0;) {
            struct packet packet = packets.at[i];
            if (packet.arrives > now)
                continue;
            packets.at[i] = packets.at[--packets.count];
            deliver(packet);
        }
        run_hub();
    }
}

void begin(void)
{
    array_each (packet, &packets) {
        packet->type = DELIVERED;
        deliver(*packet);
    }
    for (size_t i = 0; i < COUNT(nodes); i++) {
        struct node *node = &nodes[i];
        stop_daemon(node, 0);
        array_each (entry, &node->journal)
            buf_free(&entry->fields);
        free(node->journal.at);
        names_free(&node->plugin.shown);
        findings_free(&node->plugin.unanswered);
        findings_free(&node->found);
        names_free(&node->spool);
        json_drop(&node->stored_report);
        *node = (struct node){.plugin = {&node->step, plugin_send, plugin_release}};
        node->step = (struct step){.job = 7,
                                   .id = i == SCRIPT ? STEP_BATCH : 0,
                                   .node_index = (int64_t)i % SCRIPT,
                                   .node_count = i == SCRIPT ? 1 : STEP_NODES,
                                   .task_count = STEP_NODES,
                                   .started = HOUR};
    }
    stop_sender();
    user_messages_free(&hangs);
    buf_free(&output);
    buf_free(&notify_text);
    packets.count = records.count = 0;
    network = (struct network){.cut_off = -1};
    now = HOUR;
    hub_down_until = notify_done_at = notify_failures = commands_sent = has_script = 0;
}
