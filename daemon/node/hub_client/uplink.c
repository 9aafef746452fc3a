#include "node/hub_client/uplink.h"

#include "base/clock.h"
#include "node/context/context.h"
#include "node/hub_client/hub_request.h"
#include "node/hub_client/spool.h"

#define URGENT_DELAY 10 /* lets events of the same moment share a request */
#define LAZY_DELAY (1 * SECOND)
#define MAX_UNSENT_ANSWERS 8
#define MAX_ANSWER_HOLD 300
#define FIRST_BACKOFF 200

/* One request at a time, and the timer that starts the next. */
struct channel {
    struct hub_request request;
    struct event *timer;
};

static struct uplink {
    struct uplink_callbacks callbacks;
    struct spool spool;
    struct hub_client client;
    struct channel reports, heartbeat, answers;
    struct names unsent_answers; /* as JSON */
    int64_t answers_held_until;  /* unless the spool is empty before then */
    size_t batch, batch_limit;
    int64_t backoff;
    uint64_t logged[8]; /* hashes of this outage's causes */
    size_t logged_count;
    bool down;   /* the latest request failed */
    bool urgent; /* an urgent event has been queued since the latest report began */
} uplink;

static void send_report(void)
{
    uplink.callbacks.before_report();
    if (uplink.reports.request.busy || !uplink.spool.count)
        return;
    uplink.urgent = false;
    auto_json json_object *name = json_object_new_string(node_name());
    auto_buf struct buf body = {0};
    buf_printf(&body, "{\"node\":%s,\"events\":", json_write(name));
    uplink.batch = spool_batch(&uplink.spool, uplink.batch_limit, &body);
    buf_printf(&body, ",\"backlog\":%zu}", uplink.spool.count - uplink.batch);
    hub_request_post(&uplink.reports.request, LINK_REPORT, buf_text(&body), HUB_DEADLINE);
}

static void send_heartbeat(void)
{
    if (uplink.heartbeat.request.busy)
        return;
    /* After a failure, ask for a reply at once: it shows that the hub is back. */
    int64_t wait = uplink.down ? 0 : node_config()->heartbeat;
    CLEANUP(heartbeat_free)
    struct heartbeat beat = {xstrdup(node_name()), xstrdup(VERSION), wait, clock_wall()};
    text_replace(&beat.config_error, text_or(node_service()->config_error.data, NULL));
    uplink.callbacks.fill_heartbeat(&beat);
    auto_free char *body = codec_print(&heartbeat_schema, &beat);
    hub_request_post(&uplink.heartbeat.request, LINK_HEARTBEAT, body, wait + HUB_DEADLINE);
}

static void send_answer(void)
{
    struct names *unsent = &uplink.unsent_answers;
    if (uplink.answers.request.busy || !unsent->count)
        return;
    int64_t hold = uplink.answers_held_until - clock_steady();
    if (hold > 0 && uplink.spool.count) {
        timer_set(uplink.answers.timer, min64(hold, URGENT_DELAY));
        return;
    }
    auto_free char *body = unsent->at[0];
    memmove(unsent->at, unsent->at + 1, --unsent->count * sizeof *unsent->at);
    hub_request_post(&uplink.answers.request, LINK_ANSWER, body, HUB_DEADLINE);
}

void uplink_answer(int64_t request, const struct node_answer *answer)
{
    struct node_answer whole = *answer;
    whole.node = (char *)node_name();
    whole.request = request;
    if (uplink.unsent_answers.count < MAX_UNSENT_ANSWERS)
        *array_push(&uplink.unsent_answers) = codec_print(&node_answer_schema, &whole);
    else
        log_debug("dropped the answer to request %lld: too many are waiting", (long long)request);
    timer_set(uplink.answers.timer, 0);
}

static void on_answer_sent(struct hub_request *request, int error)
{
    if (error)
        log_debug("an answer was not delivered: %s", request->why);
    timer_set(uplink.answers.timer, 0);
}

static void handle_commands(json_object *body)
{
    struct heartbeat_reply reply = {0};
    codec_decode(&heartbeat_reply_schema, &reply, body, NULL);
    array_each (command, &reply.commands)
        uplink.callbacks.on_command(command);
    codec_free(&heartbeat_reply_schema, &reply);
}

/* Exponential backoff, with jitter so that the nodes do not all reconnect at the same instant. */
static int64_t next_retry_delay(void)
{
    int64_t now = clock_steady();
    uint64_t jitter = text_hash(text_hash(0, uplink.spool.stream, 16), &now, sizeof now);
    uplink.backoff =
        min64(max64(uplink.backoff * 3 / 2, FIRST_BACKOFF), node_config()->heartbeat / 3);
    return uplink.backoff / 2 + (int64_t)(jitter % (uint64_t)uplink.backoff);
}

static void finish_report(bool rejected)
{
    if (rejected && uplink.batch > 1) {
        uplink.batch_limit = 1; /* resend one at a time, to find the event that it rejects */
    } else {
        if (rejected)
            log_error("the hub refuses an event, which is dropped: %s", uplink.reports.request.why);
        spool_acknowledge(&uplink.spool);
    }
    if (uplink.spool.count)
        timer_hasten(uplink.reports.timer,
                     uplink.urgent || uplink.spool.count > 16 ? 0 : LAZY_DELAY);
    else
        uplink.batch_limit = MAX_REPORT_EVENTS;
}

/* Each cause is logged once in an outage: the first is often only that the connection has ended. */
static void log_failure(const char *why)
{
    uint64_t hash = text_hash(0, why, strlen(why));
    for (size_t i = 0; i < uplink.logged_count; i++)
        if (uplink.logged[i] == hash)
            return;
    if (uplink.logged_count == COUNT(uplink.logged))
        return;
    uplink.logged[uplink.logged_count++] = hash;
    log_warning("%s; will keep trying", why);
}

static void on_request_done(struct hub_request *request, int error)
{
    bool is_report = request == &uplink.reports.request, was_down = uplink.down;
    bool rejected =
        is_report && error == -EREMOTEIO && (request->status == 400 || request->status == 413);
    uplink.down = error && !rejected;
    if (uplink.down) {
        log_failure(request->why);
        if (is_report && uplink.heartbeat.request.busy)
            timer_hasten(uplink.reports.timer, node_config()->heartbeat / 3);
        else
            timer_hasten(uplink.heartbeat.timer, next_retry_delay());
    } else {
        uplink.backoff = 0;
        uplink.logged_count = 0;
        if (was_down) {
            log_info("the hub answers again");
            uplink_flush(true);
        }
        if (is_report)
            finish_report(rejected);
        else
            handle_commands(request->reply);
        if (!uplink.heartbeat.request.busy)
            timer_hasten(uplink.heartbeat.timer, 2 * URGENT_DELAY);
    }
    uplink.callbacks.after_request();
}

static void on_report_late(const char *why)
{
    uplink.down = true;
    log_failure(why);
    uplink.callbacks.after_request();
}

static void on_connected(void *unused)
{
    (void)unused;
    timer_hasten(uplink.heartbeat.timer, 0);
}

int64_t uplink_queue(struct node_event *event)
{
    event->time = clock_wall();
    auto_json json_object *encoded = node_event_encode(event);
    uplink.spool.limit = (size_t)node_config()->spool_max; /* a reload may have changed it */
    int64_t number = spool_add(&uplink.spool, encoded, clock_steady());
    if (number < 0)
        log_error("a %s event is lost: %s", node_event_name(event->type), strerror((int)-number));
    return number;
}

void uplink_flush(bool urgent)
{
    uplink.urgent |= urgent;
    uplink_flush_within(urgent ? URGENT_DELAY : LAZY_DELAY);
}

void uplink_flush_within(int64_t delay)
{
    timer_hasten(uplink.reports.timer, delay);
}

void uplink_flush_before_answers(void)
{
    uplink.answers_held_until = clock_steady() + MAX_ANSWER_HOLD;
    uplink_flush(true);
}

struct uplink_status uplink_status(void)
{
    return (struct uplink_status){uplink.down, uplink.spool.count, uplink.spool.acknowledged,
                                  uplink.spool.stream};
}

static int open_spool(void)
{
    auto_free char *path = text_format("%s/spool", node_config()->state_dir);
    int error = spool_open(&uplink.spool, path, (size_t)node_config()->spool_max);
    if (error == -EPROTO)
        log_error("%s was written by a later release; it is left as it is", path);
    else if (error)
        log_error("cannot open %s: %s", path, strerror(-error));
    return error;
}

int uplink_open(const struct uplink_callbacks *callbacks)
{
    uplink = (struct uplink){
        .callbacks = *callbacks,
        .client = {on_connected},
        .reports = {{&uplink.client, on_request_done, .late = on_report_late},
                    node_timer(send_report)},
        .heartbeat = {{&uplink.client, on_request_done}, node_timer(send_heartbeat)},
        .answers = {{&uplink.client, on_answer_sent}, node_timer(send_answer)},
        .batch_limit = MAX_REPORT_EVENTS};
    hub_client_open(&uplink.client, node_service()->base, node_config());
    timer_set(uplink.heartbeat.timer, 2 * URGENT_DELAY);
    return open_spool();
}

void uplink_close(void)
{
    struct channel *channels[] = {&uplink.reports, &uplink.heartbeat, &uplink.answers};
    for (size_t i = 0; i < COUNT(channels); i++) {
        hub_request_free(&channels[i]->request);
        event_free(channels[i]->timer);
    }
    names_free(&uplink.unsent_answers);
    hub_client_close(&uplink.client);
    spool_close(&uplink.spool);
}
