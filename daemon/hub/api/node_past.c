#include "hub/api/node_past.h"

#include "hub/cluster/hit_list.h"
#include "hub/core/privacy.h"
#include "hub/db/actions.h"
#include "hub/db/nodes.h"
#include "hub/slurm/view.h"

#define MAX_PAST 100 /* of each of the two kinds */

struct past {
    const struct node *node;
    uid_t reader;
    struct past_items events;  /* the oldest first */
    struct past_items actions; /* the latest first */
    uint64_t failure;          /* identifies the action that was added last, if it failed */
};

static const struct wording {
    const char *verb, *done, *participle;
} wordings[] = {
    {"drain", "drained", "drained"},
    {"relabel", "kept drained", "kept drained"},
    {"return", "returned to service", "returned to service"},
    {"resume", "resumed", "resumed"},
    {"reboot", "reboot requested", "rebooted"},
    {"power-up", "powered up", "powered up"},
    {"test", "tested"},
    {"taken-over", "drain taken over"},
    {"adopt", "found drained"},
    {"give-up", "given up"},
    {"mute", "muted"},
    {"unmute", "unmuted"},
    {"outage", "outage began"},
    {"recovery", "outage ended"},
};

static void add_event(struct past_entry *event, void *context)
{
    struct past *past = context;
    auto_buf struct buf text = {0};
    bool is_slurms = text_after(event->note, NOTE_DRAINED_IN_SLURM) ||
                     text_equal(event->note, NOTE_RESUMED_IN_SLURM);
    if (is_slurms && slurm_hides(past->reader, PRIVATE_EVENTS))
        return;
    findings_redact(&event->findings, past->reader);
    array_each (finding, &event->findings) {
        buf_separate(&text, "; ");
        buf_printf(&text, "%s [%s]", finding->summary, finding->code);
    }
    struct past_item *item = array_push(&past->events);
    item->time = event->time;
    text_replace(&item->text, text_or(event->note, text_or(text.data, "healthy")));
    findings_append(&item->findings, &event->findings);
}

/* Whether the last change of health before the action already describes its fault. */
static bool is_described(const struct past *past, const struct action_record *action)
{
    for (size_t i = past->events.count; i-- > 0;) {
        const struct past_item *event = &past->events.at[i];
        if (event->time > action->time)
            continue;
        array_each (finding, &event->findings)
            if (text_equal(finding->code, action->code))
                return true;
        break;
    }
    return false;
}

static void write_verb(const struct action_record *action, bool failed, struct buf *text)
{
    struct wording wording = {.done = action->verb};
    for (size_t i = 0; i < COUNT(wordings); i++)
        if (text_equal(wordings[i].verb, action->verb))
            wording = wordings[i];
    if (text_equal(action->verb, "requeue"))
        buf_puts(text, action->dry_run ? "dry run: would have requeued"
                       : failed        ? "could not requeue"
                                       : "requeued");
    else if (wording.participle && action->dry_run)
        buf_printf(text, "dry run: would have been %s", wording.participle);
    else if (wording.participle && failed)
        buf_printf(text, "could not be %s", wording.participle);
    else
        buf_puts(text, wording.done);
    if (!text_in_list("rollcall,slurm", action->actor))
        buf_printf(text, " by %s", action->actor);
}

/* Writes what the verb and the entries before it have not said. */
static void write_reason(const struct past *past, const struct action_record *action,
                         struct buf *text)
{
    const char *full = text_or(text_after(action->reason, REASON_PREFIX), action->reason);
    const char *own =
        text_or(text_after(text_after(full, CODE_ADMIN_DRAIN), ": "), text_or(full, ""));
    auto_free char *signature = text_format(" (%s)", action->actor);
    size_t length = strlen(own);
    if (length > strlen(signature) && text_equal(own + length - strlen(signature), signature))
        length -= strlen(signature);
    if (text_equal(action->verb, "test"))
        buf_puts(text, action->pending                         ? ": still running"
                       : text_equal(action->outcome, "done")   ? ": passed"
                       : text_equal(action->outcome, "failed") ? ": failed"
                                                               : ": not completed");
    else if (text_equal(action->verb, "requeue"))
        buf_puts(text, " a job that failed here");
    else if (text_in_list("drain,relabel", action->verb) &&
             (is_described(past, action) || text_equal(action->code, CODE_NODE_TEST_FAILED)))
        buf_printf(text, " for %s", action->code);
    else if (length && !text_equal(own, buf_text(text)))
        buf_printf(text, ": %.*s", (int)length, own);
}

/* The error of an action that was done lists the nodes that it left alone, before a colon. */
static bool left_alone(const struct action_record *action, const char *node)
{
    if (!action->error || !text_equal(action->outcome, "done"))
        return text_equal(action->outcome, "skipped") && !text_equal(action->verb, "test");
    auto_names struct names nodes = {0};
    auto_free char *list = text_copy_prefix(action->error, strcspn(action->error, ":"));
    hostlist_expand(&nodes, list);
    return names_has(&nodes, node);
}

static bool add_action(const struct action_record *action, void *context)
{
    struct past *past = context;
    bool failed = text_equal(action->outcome, "failed");
    auto_buf struct buf text = {0};
    if (left_alone(action, past->node->name) || !hit_action_is_visible(action, past->reader))
        return true;
    write_verb(action, failed, &text);
    write_reason(past, action, &text);
    if (action->error && !text_equal(action->outcome, "done"))
        buf_printf(&text, "; %s", action->error);
    /* The hub retries a refused action each minute. Only the latest attempt is listed. */
    bool is_retried = failed && text_equal(action->actor, "rollcall");
    uint64_t failure = is_retried ? text_hash(TEXT_HASH_START, text.data, text.length) : 0;
    if (failure && failure == past->failure)
        return true;
    past->failure = failure;

    struct hit_list hits = {past->reader};
    struct hit_jobs jobs = {0};
    hit_list_add_action(&hits, action, past->node->name);
    hit_list_finish(&hits, MAX_JOBS_LISTED, &jobs);
    if (jobs.total) {
        buf_puts(&text, "; the fault hit ");
        hit_jobs_describe(&jobs, MAX_JOBS_IN_LINE, &text);
    }
    struct past_item *item = array_push(&past->actions);
    item->time = action->time;
    text_replace(&item->text, buf_text(&text));
    item->action = (struct past_action){xstrdup(action->verb), action->dry_run, jobs};
    return past->actions.count < MAX_PAST;
}

void node_past_list(const struct node *node, uid_t reader, struct past_items *out)
{
    struct past past = {node, reader};
    db_node_each_event(node, MAX_PAST, add_event, &past);
    if (!slurm_hides(reader, PRIVATE_EVENTS))
        db_node_actions_each(node->name, add_action, &past);

    size_t next = 0, left = past.actions.count;
    while (next < past.events.count || left) {
        bool is_event = !left || (next < past.events.count &&
                                  past.events.at[next].time <= past.actions.at[left - 1].time);
        *array_push(out) = is_event ? past.events.at[next++] : past.actions.at[--left];
    }
    free(past.events.at);
    free(past.actions.at);
}
