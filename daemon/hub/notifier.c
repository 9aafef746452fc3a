/* Tells admins of drains, returns, outages and the limit.
 *
 * One transaction marks entries of the history as announced and puts their message in the outbox of
 * each channel, so a restart loses nothing. A message leaves the outbox only once it is delivered:
 * it may come twice, and comes in order. All that can block is a child's work.
 */
#include "base/clock.h"
#include "hub.h"
#include "hub/notify/notice.h"

#define TICK (SECOND / 2)
#define MAX_AT_ONCE 1000

const char *const channel_names[] = {"webhook", "command"};

static const char *address_of(const struct hub *hub, enum channel_kind kind)
{
    const struct config *config = &hub->service.config;
    return text_or(kind == CHANNEL_WEBHOOK ? config->notify_webhook : config->notify_command, NULL);
}

/* The limit is news once, until it has been away for a while. After a start, that while lets the
 * nodes report that they still fail. */
static const struct finding *limit_if_news(struct hub *hub)
{
    struct notifier *notifier = &hub->notifier;
    const struct finding *limit = findings_find(&hub->drainer.plan.findings, CODE_DRAIN_LIMIT);
    bool told = store_number(&hub->store, 0, "SELECT count(*) FROM alarm", {0});
    if (limit || !hub->view || hub->drainer.no_slurm)
        notifier->limit_seen_at = clock_steady();
    if (told && !limit &&
        clock_steady() - notifier->limit_seen_at > config_silent_after(&hub->service.config)) {
        store_begin(&hub->store, false);
        store_run(&hub->store, "DELETE FROM alarm", {0});
        record_commit(hub);
    }
    return told ? NULL : limit;
}

/* The hub tries a refused action again each minute, which is no news. */
static int64_t read_history(struct hub *hub, struct notice *notice)
{
    int64_t last = 0;
    store_each (row, &hub->store,
                "SELECT id, verb, nodes, code, reason, actor, error, time, dry_run, outcome,"
                "  outcome = 'failed' AND EXISTS (SELECT 1 FROM action AS past WHERE"
                "   past.verb = own.verb AND past.outcome = 'failed' AND past.id < own.id AND"
                "   past.nodes = own.nodes AND past.time > own.time - ?)"
                " FROM action AS own WHERE announced = 0 ORDER BY id LIMIT ?",
                NUMBER(HOUR), NUMBER(MAX_AT_ONCE)) {
        const char *outcome = row_text(row, 9);
        if (text_equal(outcome, "pending") && !text_equal(row_text(row, 1), "hunt"))
            break;
        last = row_number(row, 0);
        if (!text_equal(outcome, "skipped") && !row_number(row, 10))
            notice_add(notice, &(struct news){row_text(row, 1), row_text(row, 2), row_text(row, 3),
                                              row_text(row, 4), row_text(row, 5), row_text(row, 6),
                                              row_number(row, 7), row_number(row, 8),
                                              text_equal(outcome, "failed")});
    }
    return last;
}

static void compose(struct hub *hub, const struct finding *limit)
{
    struct notice notice = {0};
    char host[MAX_HOST_NAME + 1] = "";
    gethostname(host, sizeof host - 1);
    store_begin(&hub->store, false);
    store_run(&hub->store, "UPDATE action SET announced = 1 WHERE announced = 0 AND id <= ?",
              NUMBER(read_history(hub, &notice)));
    if (limit) {
        auto_free char *words = text_format("%s. %s", limit->summary, text_or(limit->advice, ""));
        notice_add(&notice,
                   &(struct news){NOTICE_LIMIT, limit->nodes, limit->code, words, "rollcall", NULL,
                                  clock_wall(), hub->service.config.drain == DRAIN_DRY_RUN});
        store_run(&hub->store, "REPLACE INTO alarm VALUES (?)", TEXT(limit->code));
    }
    bool any = notice.count;
    auto_json json_object *message = notice_finish(&notice, &hub->cluster, host);
    for (enum channel_kind kind = 0; any && kind < CHANNEL_COUNT; kind++)
        if (address_of(hub, kind))
            store_run(&hub->store, "INSERT INTO outbox (channel, time, body) VALUES (?, ?, ?)",
                      TEXT(channel_names[kind]), NUMBER(clock_wall()), TEXT(json_write(message)));
    record_commit(hub);
}

static void gather(struct hub *hub)
{
    struct notifier *notifier = &hub->notifier;
    const struct finding *limit = limit_if_news(hub);
    /* A message names modules, which are known only with Slurm's list of nodes. */
    if ((!hub->view && !hub->drainer.no_slurm) ||
        (!limit &&
         !store_number(&hub->store, 0, "SELECT 1 FROM action WHERE announced = 0 LIMIT 1", {0}))) {
        notifier->gathering_since = 0;
        return;
    }
    if (!notifier->gathering_since)
        notifier->gathering_since = clock_steady();
    if (clock_steady() - notifier->gathering_since < hub->service.config.notify_gather)
        return;
    notifier->gathering_since = 0;
    compose(hub, limit);
}

/* Should this fail, the message would be sent again and again; so the channel then rests. */
static void strike_out(struct channel *channel)
{
    struct hub *hub = channel->hub;
    store_begin(&hub->store, false);
    store_run(&hub->store, "DELETE FROM outbox WHERE id = ?", NUMBER(channel->id));
    channel->retry_at = record_commit(hub) < 0 ? clock_steady() + LONGEST_NOTICE_RETRY : 0;
}

static void on_delivered(void *context, const struct work_done *done)
{
    struct channel *channel = context;
    const char *name = channel_names[channel->kind], *said = buf_text(&done->output);
    const char *refusal = text_after(said, DELIVERY_REFUSED);
    channel->worker = NULL;
    timer_hasten(channel->hub->notifier.timer, 0);
    if (text_equal(said, DELIVERY_DONE)) {
        if (channel->failures)
            log_info("the %s takes notifications again", name);
        channel->delivered++;
        channel->failures = 0;
        strike_out(channel);
        return;
    }
    /* A command's own words may hold a secret, so they go to the log alone. */
    text_set(channel->error,
             text_or(refusal, text_or(said, text_or(done->failure, "its sender has died"))));
    channel->failed++;
    channel->retry_at = clock_steady() + notice_backoff(++channel->failures);
    if (channel->failures == 1 || refusal)
        log_info("a notification by %s failed: %s%s%s; %s", name, channel->error,
                 *done->errors ? ": " : "", done->errors,
                 refusal ? "it is dropped" : "it will be tried again");
    if (refusal) {
        channel->dropped++;
        strike_out(channel);
    }
}

static void deliver(void *context)
{
    const struct channel *channel = context;
    const char *address = address_of(channel->hub, channel->kind);
    if (channel->kind == CHANNEL_WEBHOOK)
        deliver_to_webhook(address, channel->message);
    else
        deliver_to_command(address, channel->message);
}

static void send_next(struct channel *channel)
{
    struct hub *hub = channel->hub;
    const char *name = channel_names[channel->kind];
    bool wanted = address_of(hub, channel->kind);
    auto_json json_object *message = NULL;
    int64_t time = 0;
    channel->failures = wanted ? channel->failures : 0;
    if (channel->worker || clock_steady() < channel->retry_at)
        return;
    channel->id = 0;
    store_each (row, &hub->store,
                "SELECT id, time, body FROM outbox WHERE channel = ? ORDER BY id LIMIT 1",
                TEXT(name)) {
        channel->id = row_number(row, 0);
        time = row_number(row, 1);
        message = row_json(row, 2);
    }
    if (!channel->id)
        return;
    if (!wanted || !message || clock_wall() - time > NOTICE_LIFETIME) {
        log_info("dropped the notification of %s, which the %s never took", text_time(time).text,
                 name);
        channel->dropped++;
        strike_out(channel);
        return;
    }
    channel->message = message;
    channel->worker =
        worker_call(&hub->service, deliver, NOTICE_DEADLINE + 5 * SECOND, on_delivered, channel);
    channel->message = NULL;
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct hub *hub = context;
    outage_log_update(&hub->notifier.outage_log, hub);
    gather(hub);
    for (enum channel_kind kind = 0; kind < CHANNEL_COUNT; kind++)
        send_next(&hub->notifier.channels[kind]);
    timer_set(hub->notifier.timer, TICK);
}

void notifier_findings(const struct hub *hub, struct findings *out)
{
    for (enum channel_kind kind = 0; kind < CHANNEL_COUNT; kind++) {
        const struct channel *channel = &hub->notifier.channels[kind];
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

void notifier_schedule(struct hub *hub)
{
    struct notifier *notifier = &hub->notifier;
    if (!notifier->timer) {
        notifier->timer = timer_new(&hub->service, on_tick, hub);
        notifier->limit_seen_at = clock_steady();
    }
    for (enum channel_kind kind = 0; kind < CHANNEL_COUNT; kind++) {
        notifier->channels[kind].hub = hub;
        notifier->channels[kind].kind = kind;
        notifier->channels[kind].retry_at = 0;
    }
    timer_set(notifier->timer, 0);
}

void notifier_close(struct hub *hub)
{
    event_free(hub->notifier.timer);
    outages_free(&hub->notifier.outage_log.outages);
    for (enum channel_kind kind = 0; kind < CHANNEL_COUNT; kind++)
        worker_cancel(hub->notifier.channels[kind].worker);
}
