/* Hands a step's findings to the hub, or shows them on this node when the hub is away. */
#include "delivery/receiver.h"

#include "job/crash.h"
#include "job/verdict.h"

#define MAX_SHOWN_IDS 128

/* The submit time tells apart jobs with one id. A requeued job keeps it and repeats its step ids,
 * so a failure is also keyed by the start of its step. */
static uint64_t cache_key(const struct step *step, const char *code, enum severity severity)
{
    struct label scope = message_scope(step, severity);
    int64_t since = severity == SEVERITY_FAIL && !step->array_job ? step->started : step->submitted;
    uint64_t hash = text_hash(TEXT_HASH_START, scope.text, strlen(scope.text));
    hash = text_hash(hash, &since, sizeof since);
    return text_hash(hash, code, strlen(code));
}

static bool cache_has(const struct receiver *receiver, const char *code, enum severity severity)
{
    uint64_t key = cache_key(&receiver->report->step, code, severity);
    for (size_t i = 0; i < COUNT(receiver->cache->hashes); i++)
        if (receiver->cache->hashes[i] == key)
            return true;
    return false;
}

static void cache_add(struct receiver *receiver, const char *code, enum severity severity)
{
    struct shown_cache *cache = receiver->cache;
    cache->hashes[cache->count++ % COUNT(cache->hashes)] =
        cache_key(&receiver->report->step, code, severity);
}

/* A step can hang and recover without end, and each report repeats the whole list. */
static void drop_oldest_hang_id(struct names *ids)
{
    array_each (id, ids) {
        if (code_family(*id) != FAMILY_HANG)
            continue;
        free(*id);
        memmove(id, id + 1, (size_t)(ids->at + --ids->count - id) * sizeof *id);
        return;
    }
}

void receiver_shown(struct receiver *receiver, const char *id)
{
    struct step_report *report = receiver->report;
    if (names_has(&report->shown, id))
        return;
    if (report->shown.count >= MAX_SHOWN_IDS)
        drop_oldest_hang_id(&report->shown);
    names_add(&report->shown, id);
    const struct finding *own = findings_find(&report->findings, id);
    if (own)
        cache_add(receiver, id, own->severity);
    else if (text_equal(id, CODE_CRASH_SIGNAL) || text_equal(id, CODE_CRASH_EXIT))
        cache_add(receiver, id, SEVERITY_WARN); /* for the whole job: see judge_crash */
    receiver->report_changed(receiver->context);
}

/* An older plugin prints a text each time and acknowledges nothing, so the daemon does both. */
static void put_text(struct receiver *receiver, struct buf *fields, const char *id,
                     const char *text)
{
    if (id && names_has(&receiver->report->shown, id))
        return;
    fields_put(fields, "id", id);
    fields_put(fields, "text", text);
    if (id && !receiver->plugin_acknowledges)
        receiver_shown(receiver, id);
}

bool receiver_owes_layout(const struct receiver *receiver)
{
    const struct step_report *report = receiver->report;
    return report->step.report && step_has_ranks(&report->step) && !report->proxy &&
           !report->resumed;
}

/* The local fallback. slurmstepd appends its node's name to the findings in a verdict, and a crash
 * names its node already, so that goes in a message of its own. */
static void show_locally(struct receiver *receiver, struct buf *verdict)
{
    auto_buf struct buf layout = {0};
    if (receiver->crash.count)
        receiver_show(receiver, &(struct command_message){.findings = receiver->crash});
    fields_put_findings(verdict, &receiver->pending);
    if (!receiver_owes_layout(receiver) || receiver->answered_before)
        return;
    verdict_report(&(struct step_reports){receiver->report, 1}, &receiver->own_node,
                   &receiver->report->findings, &layout);
    put_text(receiver, verdict, LAYOUT_REPORT_ID, buf_text(&layout));
}

/* Answers every open question. */
static void answer(struct receiver *receiver, bool hub_delivers)
{
    struct step_report *report = receiver->report;
    bool failed =
        receiver->enabled && findings_have_family(&report->findings, FAMILY_LAUNCH, SEVERITY_FAIL);
    for (; receiver->questions; receiver->questions--) {
        auto_buf struct buf fields = {0};
        if (receiver->questions == 1 && !hub_delivers)
            show_locally(receiver, &fields);
        fields_put_number(&fields, "fail", failed);
        fields_put_number(&fields, "end", !hub_delivers);
        receiver->send(receiver->context, MESSAGE_VERDICT, &fields);
    }
    if (report->holding)
        receiver->report_changed(receiver->context);
    receiver->answered_before = true;
    receiver->waiting_since = receiver->event = report->holding = 0;
    receiver_free(receiver);
}

void receiver_ask(struct receiver *receiver, const struct findings *found, bool hold, int64_t now)
{
    struct step_report *report = receiver->report;
    findings_append(&report->findings, found);
    array_each (finding, found)
        if (finding->severity > SEVERITY_INFO && receiver->enabled &&
            !cache_has(receiver, finding->code, finding->severity))
            findings_copy(&receiver->pending, finding);
    receiver->questions++;
    if (!report->holding && !receiver->pending.count && !(hold && receiver->enabled)) {
        answer(receiver, false);
        return;
    }
    report->holding = max64(now, report->holding + 1);
    receiver->waiting_since = receiver->waiting_since ? receiver->waiting_since : now;
    receiver->event = 0;
}

/* A script passes on the status of its last command, whose crash may have been shown already,
 * here or on another node. */
static void judge_crash(struct receiver *receiver, const struct findings *found)
{
    const struct step *step = &receiver->report->step;
    auto_findings struct findings known = {0};
    findings_append(&known, &receiver->report->findings);
    findings_append(&known, found);
    bool once_per_job = step->array_job || !step_has_ranks(step);
    if (receiver->enabled && !receiver->srun_crashed)
        crash_judge_node(receiver->report, &receiver->own_node, &known, &receiver->crash);
    if (receiver->crash.count && once_per_job &&
        cache_has(receiver, receiver->crash.at[0].code, SEVERITY_WARN))
        findings_free(&receiver->crash);
}

void receiver_ask_after_failure(struct receiver *receiver, const struct findings *found,
                                int64_t age, int64_t now)
{
    /* A restarted daemon is sent old failures too, which another node may have shown by now. */
    if (age < DAEMON_DEADLINE)
        judge_crash(receiver, found);
    /* srun asks the hub about a failed step. Nobody asks about a failed script, so it waits. */
    bool hold = receiver->crash.count || !step_has_ranks(&receiver->report->step);
    receiver_ask(receiver, found, hold, now);
}

void receiver_report_queued(struct receiver *receiver, int64_t event)
{
    if (receiver->waiting_since && !receiver->event)
        receiver->event = event;
}

int64_t receiver_run(struct receiver *receiver, struct hub_link link, int64_t now)
{
    if (!receiver->waiting_since)
        return 0;
    if (!link.down && now < receiver->waiting_since + HANDOVER_TIMEOUT)
        return receiver->waiting_since + HANDOVER_TIMEOUT;
    /* The hub is slow while all nodes of a large step report, and they must not all print. */
    bool large = receiver->report->step.node_count >= LARGE_NODE_COUNT;
    answer(receiver,
           receiver->event > 0 && (link.acknowledged >= receiver->event || (large && !link.down)));
    return 0;
}

void receiver_show(struct receiver *receiver, const struct command_message *command)
{
    auto_buf struct buf fields = {0}, text = {0};
    buf_puts(&text, text_or(command->text, ""));
    if (command->id)
        findings_render(&command->findings, &text);
    else
        fields_put_findings(&fields, &command->findings);
    put_text(receiver, &fields, command->id, text_or(text.data, NULL));
    fields_put_number(&fields, "end", command->end);
    receiver->send(receiver->context, MESSAGE_SAY, &fields);
    if (command->release && command->release == receiver->report->holding)
        answer(receiver, true);
}

void receiver_free(struct receiver *receiver)
{
    findings_free(&receiver->pending);
    findings_free(&receiver->crash);
}
