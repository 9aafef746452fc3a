/* The link to the hub.
 *
 * One request carries events. The other is the heartbeat, which the hub holds open until it wants
 * something or the next one is due.
 */
#include "base/clock.h"
#include "node.h"
#include "script_log.h"

#define URGENT_DELAY 10 /* lets the news of one moment travel together */
#define LAZY_DELAY (1 * SECOND)
#define MAX_UNSENT 8
#define FIRST_BACKOFF 200

static void send_report(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct daemon *daemon = context;
    struct uplink *uplink = &daemon->uplink;
    steps_send_reports(daemon);
    if (uplink->reports.request.busy || !daemon->spool.count)
        return;
    uplink->hurried = false;
    auto_json json_object *name = json_object_new_string(daemon->name);
    auto_buf struct buf body = {0};
    buf_printf(&body, "{\"node\":%s,\"events\":", json_write(name));
    uplink->batch = spool_batch(&daemon->spool, uplink->batch_limit, &body);
    buf_printf(&body, ",\"backlog\":%zu}", daemon->spool.count - uplink->batch);
    hub_request_post(&uplink->reports.request, "/v1/report", buf_text(&body), HUB_DEADLINE);
}

static void send_heartbeat(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct daemon *daemon = context;
    if (daemon->uplink.orders.request.busy)
        return;
    /* After a failure, ask for an answer at once: it is the sign that the hub is back. */
    int64_t wait = daemon->uplink.down ? 0 : daemon->service.config.heartbeat;
    auto_json json_object *body = json_object_new_object();
    json_set_text(body, "node", daemon->name);
    json_set_text(body, "version", VERSION);
    json_set_number(body, "wait", wait);
    json_set_number(body, "clock", clock_wall());
    json_set_number(body, "real_memory", daemon->monitor.memory.real_memory);
    if (!daemon->spool.count && daemon->monitor.reported)
        json_set_text(body, "health", daemon->monitor.edition);
    if (daemon->service.config_error.length)
        json_set_text(body, "config_error", buf_text(&daemon->service.config_error));
    health_readings_to_json(daemon->monitor.results, body);
    hub_request_post(&daemon->uplink.orders.request, "/v1/heartbeat", json_write(body),
                     wait + HUB_DEADLINE);
}

static void send_answer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct daemon *daemon = context;
    struct names *unsent = &daemon->uplink.unsent;
    if (daemon->uplink.answers.request.busy || !unsent->count)
        return;
    auto_free char *body = unsent->at[0];
    memmove(unsent->at, unsent->at + 1, --unsent->count * sizeof *unsent->at);
    hub_request_post(&daemon->uplink.answers.request, "/v1/answer", body, HUB_DEADLINE);
}

void uplink_answer(struct daemon *daemon, int64_t request, json_object *answer)
{
    json_set_text(answer, "node", daemon->name);
    json_set_number(answer, "request", request);
    if (answer && daemon->uplink.unsent.count < MAX_UNSENT)
        names_add(&daemon->uplink.unsent, json_write(answer));
    json_object_put(answer);
    timer_set(daemon->uplink.answers.timer, 0);
}

static void obey(struct daemon *daemon, json_object *reply)
{
    json_object *orders = json_list(reply, "orders");
    json_each (order, orders) {
        const char *type = json_text(order, "type");
        struct live_step *step = steps_find(daemon, order);
        if (text_equal(type, "health"))
            monitor_report(daemon);
        else if (text_equal(type, "check"))
            monitor_check_now(daemon, json_number(order, "request", 0));
        else if (text_equal(type, "clear"))
            kernel_clear(daemon, json_text(order, "code"));
        else if (text_equal(type, "expect"))
            daemon->monitor.memory.real_memory = json_number(order, "real_memory", 0);
        else if (text_equal(type, "script-log"))
            script_log_search(daemon, order);
        else if (text_equal(type, "flush"))
            uplink_flush(daemon, true);
        else if (text_equal(type, "stacks") || text_equal(type, "full-stacks"))
            stacks_obey(daemon, order);
        else if (text_equal(type, "say") && step)
            speech_obey(step, order);
        else if (text_equal(type, "snapshot"))
            snapshot_answer(daemon, order);
        else if (text_equal(type, "cancel"))
            ranks_cancel(daemon, order);
        else if (text_equal(type, "look") && step)
            ending_look(step);
        else if (text_equal(type, "survey") && step)
            seats_look(step, json_number(order, "request", 0));
    }
}

/* Spread out, so that a hub that comes back is not met by every node in the same instant. */
static int64_t next_try(struct daemon *daemon)
{
    struct uplink *uplink = &daemon->uplink;
    int64_t now = clock_steady();
    uplink->backoff =
        min64(max64(uplink->backoff * 3 / 2, FIRST_BACKOFF), daemon->service.config.heartbeat / 3);
    return uplink->backoff / 2 +
           (int64_t)(text_hash(text_hash(0, daemon->spool.stream, 16), &now, sizeof now) %
                     (uint64_t)uplink->backoff);
}

static void finish_report(struct daemon *daemon, int error)
{
    struct uplink *uplink = &daemon->uplink;
    if (error && uplink->batch > 1) {
        uplink->batch_limit = 1; /* find the one that it will never take */
    } else {
        if (error)
            log_info("the hub refuses an event, which is dropped: %s",
                     buf_text(&uplink->reports.request.call.error));
        spool_acknowledge(&daemon->spool);
    }
    if (daemon->spool.count)
        timer_hasten(uplink->reports.timer,
                     uplink->hurried || daemon->spool.count > 16 ? 0 : LAZY_DELAY);
    else
        uplink->batch_limit = MAX_REPORT_EVENTS;
}

static void finish(struct hub_request *request, int error)
{
    struct daemon *daemon = request->context;
    struct uplink *uplink = &daemon->uplink;
    bool is_report = request == &uplink->reports.request, was_down = uplink->down;
    bool unfit = is_report && error == -EREMOTEIO &&
                 (request->call.status == 400 || request->call.status == 413);
    if (request == &uplink->answers.request) {
        timer_set(uplink->answers.timer, 0);
        return;
    }
    uplink->down = error && !unfit;
    if (uplink->down) {
        if (!was_down)
            log_info("%s; will keep trying", buf_text(&request->call.error));
        if (is_report && uplink->orders.request.busy)
            timer_hasten(uplink->reports.timer, daemon->service.config.heartbeat / 3);
        else
            timer_hasten(uplink->orders.timer, next_try(daemon));
    } else {
        uplink->backoff = 0;
        if (was_down) {
            log_info("the hub answers again");
            uplink_flush(daemon, true);
        }
        if (is_report)
            finish_report(daemon, error);
        else
            obey(daemon, request->call.reply);
        if (!uplink->orders.request.busy)
            timer_hasten(uplink->orders.timer, 2 * URGENT_DELAY);
    }
    speech_settle(daemon);
}

int64_t uplink_queue(struct daemon *daemon, const char *type, json_object *event)
{
    json_set_text(event, "type", type);
    json_set_number(event, "time", clock_wall());
    int64_t number = spool_add(&daemon->spool, event, clock_steady());
    if (number < 0)
        log_info("a %s event is lost: %s", type, strerror((int)-number));
    json_object_put(event);
    return number;
}

void uplink_flush(struct daemon *daemon, bool urgent)
{
    daemon->uplink.hurried |= urgent;
    timer_hasten(daemon->uplink.reports.timer, urgent ? URGENT_DELAY : LAZY_DELAY);
}

void uplink_flush_within(struct daemon *daemon, int64_t delay)
{
    timer_hasten(daemon->uplink.reports.timer, delay);
}

int uplink_open(struct daemon *daemon)
{
    struct uplink *uplink = &daemon->uplink;
    if (hub_transport_open(&uplink->transport, daemon->service.base) < 0) {
        log_error("cannot start libcurl");
        return -ENOMEM;
    }
    uplink->client = (struct hub_client){&uplink->transport, &daemon->service.config};
    uplink->reports.request = uplink->orders.request = uplink->answers.request =
        (struct hub_request){&uplink->client, finish, daemon};
    uplink->batch_limit = MAX_REPORT_EVENTS;
    uplink->reports.timer = timer_new(&daemon->service, send_report, daemon);
    uplink->answers.timer = timer_new(&daemon->service, send_answer, daemon);
    uplink->orders.timer = timer_new(&daemon->service, send_heartbeat, daemon);
    timer_set(uplink->orders.timer, 2 * URGENT_DELAY);
    return 0;
}

void uplink_close(struct daemon *daemon)
{
    script_log_close();
    struct uplink *uplink = &daemon->uplink;
    struct channel *channels[] = {&uplink->reports, &uplink->orders, &uplink->answers};
    names_free(&uplink->unsent);
    for (size_t i = 0; i < COUNT(channels); i++) {
        hub_request_free(&channels[i]->request);
        event_free(channels[i]->timer);
    }
    free(uplink->client.token);
    hub_transport_close(&uplink->transport);
}
