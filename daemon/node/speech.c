/* Decides who tells a step's user what.
 *
 * A finding is handed to the hub, which says it once for all nodes. Until it has, this node holds
 * back its verdict, so that a step which ends at once can still be spoken to. If the hub does not
 * take the finding in time, it is said here after all. A step with no finding is never held.
 */
#include "base/clock.h"
#include "job/verdict.h"
#include "node.h"

/* Within the plugin's deadline, with time for the answer to get there. */
#define HAND_OVER_DEADLINE (DAEMON_DEADLINE * 7 / 10)

/* The submit time tells apart jobs with one id. A requeued job keeps it and repeats its step ids,
 * so a failure also goes by the start of its step. */
static uint64_t told_hash(const struct step *step, const struct finding *finding)
{
    struct label scope = told_scope(step, finding->severity);
    bool per_step = finding->severity == SEVERITY_FAIL && !step->array_job;
    int64_t since = per_step ? step->started : step->submitted;
    uint64_t hash = text_hash(TEXT_HASH_START, scope.text, strlen(scope.text));
    hash = text_hash(hash, &since, sizeof since);
    return text_hash(hash, finding->code, strlen(finding->code));
}

static bool was_told(const struct live_step *step, const struct finding *finding)
{
    uint64_t hash = told_hash(&step->report.step, finding);
    for (size_t i = 0; i < COUNT(step->daemon->told); i++)
        if (step->daemon->told[i] == hash)
            return true;
    return false;
}

static bool may_speak(const struct live_step *step)
{
    return config_speaks_to(&step->daemon->service.config, (uid_t)step->report.step.uid,
                            step->report.step.partition);
}

bool speech_owes_report(const struct live_step *step)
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
    auto_free char *shape = machine_shape(&step->daemon->machine);
    auto_buf struct buf text = {0};
    text_set(step->report.node, step->daemon->name);
    verdict_report(&(struct step_reports){&step->report, 1},
                   &(struct node_lookup){own_facts, shape}, &step->report.findings, &text);
    fields_put(fields, "text", buf_text(&text));
    speech_note_told(step, "report");
}

/* Answers every question that is open. */
static void answer(struct live_step *step, bool hub_has_it)
{
    bool fail = findings_have(&step->report.findings, "launch.", SEVERITY_FAIL) && may_speak(step);
    for (; step->verdicts_due; step->verdicts_due--) {
        auto_buf struct buf fields = {0};
        if (step->verdicts_due == 1 && !hub_has_it)
            fields_put_findings(&fields, &step->handed);
        if (!hub_has_it && speech_owes_report(step) && !step->reported && step->verdicts_due == 1)
            report_alone(step, &fields);
        fields_put_number(&fields, "fail", fail);
        fields_put_number(&fields, "end", !hub_has_it);
        listener_send(step, MESSAGE_VERDICT, &fields);
    }
    if (step->report.holding)
        step_changed(step);
    step->reported = true;
    findings_free(&step->handed);
    step->handed_at = step->handed_number = step->report.holding = 0;
}

/* A hub may well be slow while all nodes of a vast step report, and they must not all speak. */
static bool hub_will_tell(const struct live_step *step)
{
    const struct daemon *daemon = step->daemon;
    return step->handed_number > 0 &&
           (daemon->spool.acknowledged >= step->handed_number ||
            (!daemon->uplink.down && step->report.step.node_count >= LARGE_NODE_COUNT));
}

void speech_settle(struct daemon *daemon)
{
    struct live_step *step;
    int64_t now = clock_steady();
    LIST_FOREACH (step, &daemon->steps, link) {
        if (!step->handed_at)
            continue;
        if (!daemon->uplink.down && now < step->handed_at + HAND_OVER_DEADLINE)
            timer_hasten(daemon->handed_timer, step->handed_at + HAND_OVER_DEADLINE - now);
        else
            answer(step, hub_will_tell(step));
    }
}

static void on_handed_timer(evutil_socket_t fd, short what, void *daemon)
{
    (void)fd, (void)what;
    speech_settle(daemon);
}

void speech_open(struct daemon *daemon)
{
    daemon->handed_timer = timer_new(&daemon->service, on_handed_timer, daemon);
}

void speech_announce(struct live_step *step, const struct findings *found, bool hold)
{
    findings_append(&step->report.findings, found);
    array_each (finding, found)
        if (finding->severity > SEVERITY_INFO && may_speak(step) && !was_told(step, finding))
            findings_copy(&step->handed, finding);
    step->verdicts_due++;
    if (!step->handed_at && !step->handed.count && !(hold && may_speak(step))) {
        answer(step, false);
        return;
    }
    step->handed_at = step->handed_at ? step->handed_at : clock_steady();
    step->handed_number = 0;
    step->report.holding = max64(clock_steady(), step->report.holding + 1);
    speech_settle(step->daemon);
}

void speech_note_told(struct live_step *step, const char *code)
{
    struct daemon *daemon = step->daemon;
    if (names_has(&step->report.told, code))
        return;
    names_add(&step->report.told, code);
    const struct finding *own = findings_find(&step->report.findings, code);
    if (own)
        daemon->told[daemon->told_count++ % COUNT(daemon->told)] =
            told_hash(&step->report.step, own);
}

void speech_obey(struct live_step *step, json_object *order)
{
    auto_findings struct findings findings = {0};
    auto_buf struct buf fields = {0};
    json_findings(order, &findings);
    fields_put_findings(&fields, &findings);
    fields_put(&fields, "text", json_text(order, "text"));
    fields_put_number(&fields, "end", json_flag(order, "end"));
    listener_send(step, MESSAGE_SAY, &fields);
    if (step->report.holding && json_number(order, "release", 0) == step->report.holding)
        answer(step, true);
}
