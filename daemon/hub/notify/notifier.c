/* One transaction marks entries of the history as announced and puts their message in each
 * channel's outbox, so a restart loses nothing. A message leaves the outbox only once it has been
 * delivered, so delivery is in order and at least once. Each attempt runs in a child. */
#include "hub/notify/notifier.h"

#include "base/clock.h"
#include "hub/cluster/node_table.h"
#include "hub/core/service.h"
#include "hub/db/actions.h"
#include "hub/db/db.h"
#include "hub/db/outbox.h"
#include "hub/drain/controller.h"
#include "hub/drain/failure_notices.h"
#include "hub/notify/delivery.h"
#include "hub/notify/notice.h"
#include "hub/notify/outage_log.h"
#include "hub/slurm/view.h"
#include "lib/worker.h"

#define TICK (SECOND / 2)
#define MAX_ACTIONS_PER_NOTICE 1000
#define MAX_WAIT_FOR_JOBS (INDIRECT_DELAY + NOTICE_ANSWER_TIME + TICK)

const char *const channel_names[] = {"webhook", "command"};

/* Times are on the steady clock. */
static struct {
    struct event *timer;
    int64_t collecting_since, limit_seen_at;
    struct channel {
        enum channel_kind kind;
        struct worker *worker; /* NULL when there is none */
        int64_t id;            /* its message's, in the outbox */
        json_object *message;  /* for the child, while it is forked */
        int64_t failures;      /* in a row */
        int64_t retry_at;
        char error[256];
        struct channel_counts counts;
    } channels[CHANNEL_COUNT];
} notifier;

static const char *address_of(enum channel_kind kind)
{
    const struct config *config = hub_config();
    return text_or(kind == CHANNEL_WEBHOOK ? config->notify_webhook : config->notify_command, NULL);
}

/* The drain limit is announced once, and again only after it has been absent for a while. After a
 * restart, that delay lets the nodes report that they still fail. */
static const struct finding *unannounced_limit(void)
{
    const struct finding *limit = findings_find(&drain_plan()->findings, CODE_DRAIN_LIMIT);
    bool announced = db_alarm_is_set();
    if (limit || !slurm_view() || slurm_error())
        notifier.limit_seen_at = clock_steady();
    if (announced && !limit &&
        clock_steady() - notifier.limit_seen_at > config_silent_after(hub_config())) {
        db_begin(false);
        db_alarm_set(NULL);
        db_commit();
    }
    return announced ? NULL : limit;
}

/* The hub retries a refused action each minute, and only the first failure is announced. */
static bool add_action(const struct action_record *action, void *notice)
{
    bool failed = text_equal(action->outcome, "failed");
    if (action->pending && !text_equal(action->verb, "hunt"))
        return false;
    /* While one fault follows another, the latest drains are left for the next message. */
    if (failure_notices_await_answers() && text_equal(action->verb, "drain") &&
        llabs(clock_wall() - action->time) < MAX_WAIT_FOR_JOBS)
        return false;
    if (!text_equal(action->outcome, "skipped") &&
        !(failed && db_action_failed_before(action, HOUR)))
        notice_add(notice, &(struct notice_item){action->verb, action->nodes, action->code,
                                                 action->reason, action->actor, action->error,
                                                 action->time, action->dry_run, failed, action});
    return true;
}

void notifier_enqueue(json_object *message)
{
    for (enum channel_kind kind = 0; kind < CHANNEL_COUNT; kind++)
        if (address_of(kind))
            db_outbox_add(channel_names[kind], message);
}

static void enqueue_notice(const struct finding *limit)
{
    struct notice notice = {0};
    char host[MAX_HOST_NAME + 1] = "";
    gethostname(host, sizeof host - 1);
    db_begin(false);
    db_actions_announce(MAX_ACTIONS_PER_NOTICE, add_action, &notice);
    if (limit) {
        auto_free char *reason = text_format("%s. %s", limit->summary, text_or(limit->advice, ""));
        notice_add(&notice, &(struct notice_item){NOTICE_LIMIT, limit->nodes, limit->code, reason,
                                                  "rollcall", NULL, clock_wall(),
                                                  hub_config()->drain == DRAIN_DRY_RUN});
        db_alarm_set(limit->code);
    }
    bool any = notice.count;
    auto_json json_object *message = notice_finish(&notice, node_table(), host);
    if (any)
        notifier_enqueue(message);
    db_commit();
}

static void collect(void)
{
    const struct finding *limit = unannounced_limit();
    /* A message names modules, which are known only with Slurm's list of nodes. */
    if ((!slurm_view() && !slurm_error()) || (!limit && !db_actions_any_unannounced())) {
        notifier.collecting_since = 0;
        return;
    }
    if (!notifier.collecting_since)
        notifier.collecting_since = clock_steady();
    int64_t wait = hub_config()->notify_gather;
    if (failure_notices_await_answers())
        wait += MAX_WAIT_FOR_JOBS;
    if (clock_steady() - notifier.collecting_since < wait)
        return;
    notifier.collecting_since = 0;
    enqueue_notice(limit);
}

/* If the row cannot be deleted, the channel backs off, or it would resend the message in a loop. */
static void remove_message(struct channel *channel)
{
    db_begin(false);
    db_outbox_remove(channel->id);
    channel->retry_at = db_commit() < 0 ? clock_steady() + LONGEST_NOTICE_RETRY : 0;
}

static void on_delivered(void *context, const struct work_done *done)
{
    struct channel *channel = context;
    const char *name = channel_names[channel->kind], *output = buf_text(&done->output);
    const char *refusal = text_after(output, DELIVERY_REFUSED);
    channel->worker = NULL;
    timer_hasten(notifier.timer, 0);
    if (text_equal(output, DELIVERY_DONE)) {
        if (channel->failures)
            log_info("notifications by %s work again", name);
        channel->counts.delivered++;
        channel->failures = 0;
        remove_message(channel);
        return;
    }
    /* A command's error output may hold a secret, so it goes only to the log. */
    text_set(
        channel->error,
        text_or(refusal, text_or(output, text_or(done->failure, "the delivery process died"))));
    channel->counts.failed++;
    channel->retry_at = clock_steady() + notice_backoff(++channel->failures);
    if (channel->failures == 1 || refusal)
        log_write(refusal ? LOG_ERR : LOG_WARNING, "a notification by %s failed: %s%s%s; %s", name,
                  channel->error, *done->errors ? ": " : "", done->errors,
                  refusal ? "it is dropped" : "it will be tried again");
    if (refusal) {
        channel->counts.dropped++;
        remove_message(channel);
    }
}

static void deliver(void *context)
{
    const struct channel *channel = context;
    const char *address = address_of(channel->kind);
    if (channel->kind == CHANNEL_WEBHOOK)
        deliver_to_webhook(address, channel->message);
    else
        deliver_to_command(address, channel->message);
}

static void send_next(struct channel *channel)
{
    const char *name = channel_names[channel->kind];
    bool configured = address_of(channel->kind);
    channel->failures = configured ? channel->failures : 0;
    if (channel->worker || clock_steady() < channel->retry_at)
        return;
    struct outbox_entry entry = db_outbox_first(name);
    auto_json json_object *message = entry.message;
    channel->id = entry.id;
    if (!channel->id)
        return;
    if (!configured || !message || clock_wall() - entry.time > NOTICE_LIFETIME) {
        log_error("dropped the notification of %s, which was never delivered by %s",
                  text_time(entry.time).text, name);
        channel->counts.dropped++;
        remove_message(channel);
        return;
    }
    channel->message = message;
    channel->worker =
        worker_call(&hub_service, deliver, NOTICE_DEADLINE + 5 * SECOND, on_delivered, channel);
    channel->message = NULL;
}

static void on_tick(void)
{
    outage_log_update();
    collect();
    for (enum channel_kind kind = 0; kind < CHANNEL_COUNT; kind++)
        send_next(&notifier.channels[kind]);
    timer_set(notifier.timer, TICK);
}

void notifier_findings(struct findings *out)
{
    for (enum channel_kind kind = 0; kind < CHANNEL_COUNT; kind++) {
        const struct channel *channel = &notifier.channels[kind];
        if (!channel->failures)
            continue;
        struct finding *finding =
            findings_add(out, CODE_HUB_NO_NOTIFY, SEVERITY_WARN, BLAME_SITE,
                         "notifications by %s fail: %s", channel_names[kind], channel->error);
        finding_set_subject(finding, channel_names[kind]);
        finding_advise(finding, "Check notify_%s in rollcall.conf. The hub keeps trying for a day.",
                       channel_names[kind]);
    }
}

void notifier_schedule(void)
{
    if (!notifier.timer) {
        notifier.timer = hub_timer(on_tick);
        notifier.limit_seen_at = clock_steady();
    }
    for (enum channel_kind kind = 0; kind < CHANNEL_COUNT; kind++) {
        notifier.channels[kind].kind = kind;
        notifier.channels[kind].retry_at = 0;
    }
    timer_set(notifier.timer, 0);
}

void notifier_close(void)
{
    event_free(notifier.timer);
    outage_log_close();
    for (enum channel_kind kind = 0; kind < CHANNEL_COUNT; kind++)
        worker_cancel(notifier.channels[kind].worker);
    memset(&notifier, 0, sizeof notifier);
}

struct channel_counts notifier_counts(enum channel_kind kind)
{
    return notifier.channels[kind].counts;
}
