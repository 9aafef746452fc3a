/* Messages to users in simulated time: the hub's sender, each node's receiver and the plugin's own
 * output code, joined by a network that loses, repeats and delays, with restarts. */
#include <signal.h>

#include "base/alloc.h"
#include "delivery/receiver.h"
#include "delivery/sender.h"
#include "job/verdict.h"
#include "spank/plugin.h"
#include "spank/user_output.h"
#include "support.h"

#define STEP_NODES 3
#define SCRIPT STEP_NODES /* the index of the batch step, which is simulated like a node */
#define TICK 10
#define RESEND_REPORT 200

/* What the plugin sent. It sends all of it again to a restarted daemon. */
struct journal_entry {
    enum message_type type;
    struct buf fields;
};

static struct node {
    struct step step;
    struct user_output plugin;
    struct {
        struct journal_entry *at;
        size_t count;
    } journal;
    size_t journal_read;
    struct findings found; /* by the daemon at launch */
    int64_t status, failed_at, ended_at;

    int64_t daemon_down_until;
    bool daemon_running, changed, old_plugin;
    struct step_report report;
    struct receiver receiver;
    struct shown_cache cache;
    struct names spool; /* reports as JSON; it survives restarts */
    struct hub_link link;
    int64_t report_sent_at;

    int64_t stored; /* on the hub: the number of the latest event */
    json_object *stored_report;
} nodes[STEP_NODES + 1], *current;

/* The hub's database. */
static struct {
    struct stored_record {
        char id[MESSAGE_ID_SIZE];
        struct message_record record;
    } * at;
    size_t count;
} records;
static struct user_messages hangs;

static struct sender *sender;
static int64_t now, sender_due, hub_down_until, notify_done_at;
static struct buf output, notify_text;
static int notify_failures, commands_sent;
static bool has_script;

static struct {
    uint32_t lost, repeated; /* percent */
    uint32_t delay;
    int cut_off; /* a node that no packet reaches or leaves, or -1 */
    bool loses_commands, loses_reports;
} network;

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

static int times_shown(const char *text)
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

static void stop_daemon(struct node *node, int64_t duration)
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

static struct message_record *record_of(const char *id)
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

/* Only the database survives. */
static void restart_hub(int64_t duration)
{
    stop_sender();
    hub_down_until = now + duration;
    sender = sender_new(hub_down_until);
    sender_due = hub_down_until;
}

static void find_hang(const char *code)
{
    auto_findings struct findings found = {0};
    findings_add(&found, code, SEVERITY_FAIL, BLAME_JOB, "verdict %zu;", hangs.count);
    user_messages_add(&hangs, format("%s#%zu", code, hangs.count), found.at);
    wake_sender();
}

static void srun_asks(void)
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

static void run_for(int64_t duration)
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

static void begin(void)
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
    network = (__typeof__(network)){.cut_off = -1};
    now = HOUR;
    hub_down_until = notify_done_at = notify_failures = commands_sent = has_script = 0;
}

static void lack_memory(struct node *node)
{
    findings_add(&node->found, CODE_LAUNCH_MEMORY, SEVERITY_WARN, BLAME_NODE, "memory is short");
}

static void crash(struct node *node, int status)
{
    node->status = status;
    node->failed_at = now;
}

static void start_under_open_mpi(void)
{
    for (size_t i = 0; i < STEP_NODES; i++)
        nodes[i].step.unheard = true;
}

TEST(test_a_healthy_step_never_waits_and_gets_no_command)
{
    for (int hub_is_away = 0; hub_is_away < 2; hub_is_away++) {
        begin();
        network.loses_reports = hub_is_away;
        run_for(TICK);
        for (size_t i = 0; i < STEP_NODES; i++)
            assert_true(nodes[i].plugin.released);
        run_for(MINUTE);
        assert_int_equal(commands_sent + (int)output.length, 0);
    }
}

TEST(test_one_message_covers_all_nodes_and_releases_them)
{
    begin();
    lack_memory(&nodes[1]);
    lack_memory(&nodes[2]);
    run_for(10 * TICK);
    assert_true(nodes[1].plugin.released && nodes[2].plugin.released);
    run_for(MINUTE);
    assert_int_equal(times_shown("[launch.memory]"), 1);
    assert_contains(buf_text(&output), "n[2-3]");
    assert_null(sender);
}

TEST(test_a_hang_is_retried_until_it_is_acknowledged)
{
    begin();
    run_for(SECOND);
    network.loses_commands = true;
    find_hang(CODE_HANG_DEADLOCK);
    run_for(25 * SECOND);
    assert_int_equal(output.length, 0);
    network.loses_commands = false;
    run_for(MINUTE);
    assert_int_equal(times_shown("[hang.deadlock]"), 1);
    assert_null(sender);
}

TEST(test_a_step_that_hangs_twice_is_shown_both_even_by_an_older_plugin)
{
    for (int old = 0; old < 2; old++) {
        begin();
        nodes[0].old_plugin = old;
        network.repeated = 100;
        for (int i = 0; i < 2; i++) {
            run_for(SECOND);
            network.loses_reports = true;
            find_hang(CODE_HANG_STOPPED);
            run_for(5 * SECOND);
            network.loses_reports = false;
        }
        run_for(MINUTE);
        assert_int_equal(times_shown("[hang.stopped]"), 2);
    }
}

TEST(test_a_step_that_hangs_again_and_again_keeps_a_bounded_report)
{
    begin();
    lack_memory(&nodes[0]);
    for (int i = 0; i < 150; i++) {
        find_hang(CODE_HANG_STOPPED);
        run_for(10 * TICK);
    }
    assert_int_equal(times_shown("[hang.stopped]"), 150);
    assert_true(nodes[0].report.shown.count < 150);
    assert_true(names_has(&nodes[0].report.shown, CODE_LAUNCH_MEMORY));
}

TEST(test_another_node_takes_over_from_one_that_is_cut_off)
{
    begin();
    run_for(SECOND);
    network.cut_off = 0;
    find_hang(CODE_HANG_STALLED);
    run_for((FAILOVER_TRIES + 1) * RETRY_INTERVAL);
    assert_int_equal(times_shown("[hang.stalled]"), 1);
    find_hang(CODE_HANG_RECOVERED);
    sender_avoid(sender, &(struct names){(char *[]){"n1"}, 1});
    run_for(10 * TICK);
    assert_int_equal(times_shown("[hang.recovered]"), 1);
}

TEST(test_a_delivery_that_nobody_answers_ends)
{
    begin();
    has_script = true;
    run_for(SECOND);
    network.loses_commands = true;
    find_hang(CODE_HANG_STALLED);
    run_for(2 * MINUTE);
    assert_null(sender);
    assert_int_equal(record_of(hangs.at[0].id)->state, MESSAGE_UNSENT);
}

TEST(test_srun_shows_a_hang_that_no_node_could)
{
    begin();
    run_for(SECOND);
    network.loses_commands = true;
    find_hang(CODE_HANG_DEADLOCK);
    run_for(SECOND / 2);
    srun_asks();
    assert_int_equal(output.length, 0); /* n1 may be printing it */
    for (size_t i = 0; i < STEP_NODES; i++)
        nodes[i].ended_at = now;
    run_for(2 * TICK);
    srun_asks();
    srun_asks();
    assert_int_equal(times_shown("[hang.deadlock]"), 1);
}

TEST(test_a_failed_scontrol_notify_does_not_count_as_shown)
{
    for (int failures = 0; failures < 200; failures = 3 * failures + 1) {
        begin();
        start_under_open_mpi();
        lack_memory(&nodes[1]);
        notify_failures = failures;
        run_for(2 * MINUTE);
        assert_int_equal(times_shown("[launch.memory]"), failures < 10);
        assert_int_equal(record_of(CODE_LAUNCH_MEMORY)->state == MESSAGE_SHOWN, failures < 10);
        assert_null(sender);
    }
}

TEST(test_a_message_waits_for_the_array_task_that_is_sending_it)
{
    begin();
    lack_memory(&nodes[0]);
    record_of(CODE_LAUNCH_MEMORY)->state = MESSAGE_SENT_ELSEWHERE;
    run_for(10 * TICK);
    assert_true(nodes[0].plugin.released);
    run_for(5 * SECOND);
    srun_asks();
    assert_int_equal(output.length, 0);
    record_of(CODE_LAUNCH_MEMORY)->state = MESSAGE_UNSENT; /* that task ended without printing */
    run_for(5 * SECOND);
    assert_int_equal(times_shown("[launch.memory]"), 1);
}

TEST(test_without_the_hub_a_node_shows_its_own_findings_and_the_hub_does_not_repeat_them)
{
    for (int frozen = 0; frozen < 2; frozen++) {
        begin();
        network.loses_reports = frozen;
        restart_hub(frozen ? 0 : 5 * SECOND);
        lack_memory(&nodes[1]);
        run_for(DAEMON_DEADLINE - TICK);
        assert_int_equal(times_shown("[launch.memory]"), 1);
        crash(&nodes[2], SIGSEGV);
        nodes[2].ended_at = now;
        run_for(DAEMON_DEADLINE - TICK);
        assert_contains(buf_text(&output), "rank 2 on n3 died of SIGSEGV");
        assert_contains(buf_text(&output), "a rank on another node may have failed earlier");
        assert_int_equal(times_shown(" first") + times_shown("because of it"), 0);
        network.loses_reports = false;
        run_for(MINUTE);
        srun_asks();
        assert_int_equal(times_shown("[launch.memory]"), 1);
        assert_int_equal(times_shown("[crash.signal]"), 1);
    }
}

TEST(test_without_the_hub_a_failed_script_shows_the_crash_of_its_own_mpirun_rank)
{
    begin();
    has_script = true;
    restart_hub(HOUR);
    run_for(SECOND);
    struct task *rank = xalloc(array_push(&nodes[SCRIPT].report.lost));
    *rank = (struct task){.rank = 5, .status = SIGBUS, .ended = now};
    crash(&nodes[SCRIPT], 1 << 8);
    run_for(TICK);
    assert_contains(buf_text(&output), "rank 5 on n1 died of SIGBUS");
}

TEST(test_without_the_hub_an_exit_or_a_cancel_is_no_crash)
{
    begin();
    restart_hub(HOUR);
    run_for(SECOND);
    crash(&nodes[0], 3 << 8);
    crash(&nodes[1], SIGKILL);
    crash(&nodes[2], SIGTERM);
    run_for(TICK);
    assert_false(nodes[0].plugin.deadline || nodes[1].plugin.deadline || nodes[2].plugin.deadline);
    assert_int_equal(output.length, 0);
}

TEST(test_with_the_hub_a_crash_is_judged_for_the_whole_step)
{
    begin();
    run_for(SECOND);
    crash(&nodes[1], SIGSEGV);
    run_for(10 * TICK);
    assert_false(nodes[1].plugin.deadline);
    run_for(SECOND / 2);
    crash(&nodes[2], SIGABRT);
    run_for(MINUTE);
    assert_int_equal(times_shown("[crash.signal]"), 1);
    assert_contains(buf_text(&output), "1 other rank died because of it");
}

/* Outages of up to 2 s, and at most one at a time, which is well short of a failover. */
static void run_with_restarts(int rounds)
{
    while (rounds--) {
        struct node *node = &nodes[random_below(STEP_NODES + has_script)];
        int64_t outage = TICK + random_below(2 * SECOND);
        run_for(random_below(SECOND));
        if (random_below(2) && !notify_done_at)
            restart_hub(outage);
        else if (!node->ended_at && !node->old_plugin)
            stop_daemon(node, outage);
        run_for(outage + random_below(SECOND));
    }
}

static void run_random_schedule(uint64_t seed)
{
    begin();
    random_seed(seed);
    has_script = random_below(2);
    bool under_mpirun = random_below(3) == 0, crashes = !under_mpirun && random_below(2);
    if (under_mpirun)
        start_under_open_mpi();
    notify_failures = (int)random_below(3);
    for (size_t i = 0; i < COUNT(nodes); i++)
        nodes[i].old_plugin = random_below(4) == 0;
    lack_memory(&nodes[random_below(STEP_NODES)]);
    network.lost = random_below(25);
    network.repeated = random_below(50);
    network.delay = random_below(600);
    run_with_restarts(1);
    for (int i = 0; i < 3; i++) {
        find_hang(i % 2 ? CODE_HANG_RECOVERED : CODE_HANG_STALLED);
        if (i == 1 && random_below(2)) {
            run_for(random_below(SECOND));
            nodes[0].ended_at = now + DAEMON_DEADLINE * random_below(2);
        }
        run_with_restarts(1);
        run_for(random_below(6 * SECOND));
    }
    if (crashes)
        crash(&nodes[1], SIGSEGV);
    run_with_restarts(2);
    run_for(40 * SECOND);
    if (times_shown("[launch.memory]") != 1 || times_shown("[crash.signal]") != crashes ||
        times_shown("verdict 0;") != 1 || times_shown("verdict 1;") != 1 ||
        times_shown("verdict 2;") != 1 || sender)
        fail_msg("seed %llu showed:\n%s", (unsigned long long)seed, buf_text(&output));
}

TEST(test_each_verdict_is_shown_exactly_once_through_losses_repeats_delays_and_restarts)
{
    for (uint64_t seed = 1; seed <= 700; seed++)
        run_random_schedule(seed);
}
