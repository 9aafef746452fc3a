#include "node/steps/message_routing.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "job/verdict.h"
#include "node/context/context.h"
#include "node/hub_client/uplink.h"

/* Within the plugin's deadline, with time for the answer to get there. */
#define HAND_OVER_DEADLINE (DAEMON_DEADLINE * 7 / 10)

struct step_routing {
    int verdicts_due;
    bool reported;          /* --rollcall-report has been dealt with */
    struct findings handed; /* to the hub; shown here unless it acknowledges them in time */
    int64_t handed_at;
};

static struct routing {
    struct event *timer;
    uint64_t shown[256]; /* hashes of a scope and a code, the oldest overwritten */
    size_t shown_count;
} routing;

/* The submit time tells apart jobs with one id. A requeued job keeps it and repeats its step ids,
 * so a failure also goes by the start of its step. */
static uint64_t shown_hash(const struct step *step, const struct finding *finding)
{
    struct label scope = told_scope(step, finding->severity);
    bool per_step = finding->severity == SEVERITY_FAIL && !step->array_job;
    int64_t since = per_step ? step->started : step->submitted;
    uint64_t hash = text_hash(TEXT_HASH_START, scope.text, strlen(scope.text));
    hash = text_hash(hash, &since, sizeof since);
    return text_hash(hash, finding->code, strlen(finding->code));
}

static bool was_shown(const struct live_step *step, const struct finding *finding)
{
    uint64_t hash = shown_hash(&step->report.step, finding);
    for (size_t i = 0; i < COUNT(routing.shown); i++)
        if (routing.shown[i] == hash)
            return true;
    return false;
}

static bool may_speak(const struct live_step *step)
{
    return config_speaks_to(node_config(), (uid_t)step->report.step.uid,
                            step->report.step.partition);
}

bool routing_owes_report(const struct live_step *step)
{
    return step->report.step.report && step_has_ranks(&step->report.step) && !step->report.proxy &&
           !step->report.resumed;
}

static struct node_facts own_facts(void *shape, const char *name)
{
    (void)name;
    return (struct node_facts){.shape = shape};
}

static void report_alone(struct live_step *step, struct buf *fields)
{
    auto_free char *shape = machine_shape(node_machine());
    auto_buf struct buf text = {0};
    text_set(step->report.node, node_name());
    verdict_report(&(struct step_reports){&step->report, 1},
                   &(struct node_lookup){own_facts, shape}, &step->report.findings, &text);
    fields_put(fields, "text", buf_text(&text));
    routing_note_shown(step, "report");
}

/* Answers every question that is open. */
static void answer(struct live_step *step, bool hub_has_it)
{
    bool fail = findings_have(&step->report.findings, "launch.", SEVERITY_FAIL) && may_speak(step);
    for (; step->routing->verdicts_due; step->routing->verdicts_due--) {
        auto_buf struct buf fields = {0};
        if (step->routing->verdicts_due == 1 && !hub_has_it)
            fields_put_findings(&fields, &step->routing->handed);
        if (!hub_has_it && routing_owes_report(step) && !step->routing->reported &&
            step->routing->verdicts_due == 1)
            report_alone(step, &fields);
        fields_put_number(&fields, "fail", fail);
        fields_put_number(&fields, "end", !hub_has_it);
        connection_send(step->connection, MESSAGE_VERDICT, &fields);
    }
    if (step->report.holding)
        step_changed(step);
    step->routing->reported = true;
    findings_free(&step->routing->handed);
    step->routing->handed_at = step->report.holding = 0;
}

/* A hub may well be slow while all nodes of a large step report, and they must not all speak. */
static bool hub_will_show(const struct live_step *step)
{
    return step->first_event > 0 &&
           (uplink_status().acknowledged >= step->first_event ||
            (!uplink_status().down && step->report.step.node_count >= LARGE_NODE_COUNT));
}

void routing_settle(void)
{
    int64_t now = clock_steady();
    steps_each (step) {
        if (!step->routing->handed_at)
            continue;
        if (!uplink_status().down && now < step->routing->handed_at + HAND_OVER_DEADLINE)
            timer_hasten(routing.timer, step->routing->handed_at + HAND_OVER_DEADLINE - now);
        else
            answer(step, hub_will_show(step));
    }
}

void routing_open(void)
{
    routing = (struct routing){.timer = node_timer(routing_settle)};
}

void routing_close(void)
{
    event_free(routing.timer);
}

void routing_open_step(struct live_step *step)
{
    step->routing = xcalloc(1, sizeof *step->routing);
}

void routing_close_step(struct live_step *step)
{
    findings_free(&step->routing->handed);
    free(step->routing);
}

void routing_announce(struct live_step *step, const struct findings *found, bool hold)
{
    findings_append(&step->report.findings, found);
    array_each (finding, found)
        if (finding->severity > SEVERITY_INFO && may_speak(step) && !was_shown(step, finding))
            findings_copy(&step->routing->handed, finding);
    step->routing->verdicts_due++;
    if (!step->routing->handed_at && !step->routing->handed.count && !(hold && may_speak(step))) {
        answer(step, false);
        return;
    }
    step->routing->handed_at = step->routing->handed_at ? step->routing->handed_at : clock_steady();
    step->first_event = 0;
    step->report.holding = max64(clock_steady(), step->report.holding + 1);
    routing_settle();
}

void routing_note_shown(struct live_step *step, const char *code)
{
    if (names_has(&step->report.told, code))
        return;
    names_add(&step->report.told, code);
    const struct finding *own = findings_find(&step->report.findings, code);
    if (own)
        routing.shown[routing.shown_count++ % COUNT(routing.shown)] =
            shown_hash(&step->report.step, own);
}

void routing_handle_say(struct live_step *step, json_object *command)
{
    auto_findings struct findings findings = {0};
    auto_buf struct buf fields = {0};
    json_findings(command, &findings);
    fields_put_findings(&fields, &findings);
    fields_put(&fields, "text", json_text(command, "text"));
    fields_put_number(&fields, "end", json_flag(command, "end"));
    connection_send(step->connection, MESSAGE_SAY, &fields);
    if (step->report.holding && json_number(command, "release", 0) == step->report.holding)
        answer(step, true);
}
