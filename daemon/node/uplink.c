/* The link to the hub: libcurl on the daemon's event loop.
 *
 * One request carries events. The other is the heartbeat, which the hub holds open until it wants
 * something or the next one is due. Orders are obeyed only from a reply that is properly signed.
 */
#include "base/clock.h"
#include "hub_address.h"
#include "node.h"
#include "script_log.h"

#define URGENT_DELAY 10 /* lets the news of one moment travel together */
#define LAZY_DELAY (1 * SECOND)
#define MAX_UNSENT 8
#define FIRST_BACKOFF 200

static void finish(struct daemon *daemon, struct channel *channel, int error);

static void collect(struct daemon *daemon)
{
    struct uplink *uplink = &daemon->uplink;
    int left;
    for (CURLMsg *done; (done = curl_multi_info_read(uplink->multi, &left));) {
        struct channel *channel = done->easy_handle == uplink->reports.call.curl ? &uplink->reports
                                  : done->easy_handle == uplink->orders.call.curl
                                      ? &uplink->orders
                                      : &uplink->answers;
        CURLcode result = done->data.result;
        curl_multi_remove_handle(uplink->multi, done->easy_handle);
        finish(daemon, channel, call_finish(&channel->call, &daemon->service.config, result));
    }
}

static void on_socket_ready(evutil_socket_t fd, short what, void *context)
{
    struct daemon *daemon = context;
    int running,
        ready = (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0);
    curl_multi_socket_action(daemon->uplink.multi, what & EV_TIMEOUT ? CURL_SOCKET_TIMEOUT : fd,
                             ready, &running);
    collect(daemon);
}

static int on_socket_change(CURL *curl, curl_socket_t fd, int want, void *context, void *old_event)
{
    (void)curl;
    struct daemon *daemon = context;
    struct event *event = NULL;
    if (old_event)
        event_free(old_event);
    if (want != CURL_POLL_REMOVE) {
        int kinds = (want & CURL_POLL_IN ? EV_READ : 0) | (want & CURL_POLL_OUT ? EV_WRITE : 0);
        event = event_new(daemon->service.base, fd, (short)(kinds | EV_PERSIST), on_socket_ready,
                          daemon);
        if (event)
            event_add(event, NULL);
    }
    curl_multi_assign(daemon->uplink.multi, fd, event);
    return 0;
}

static int on_timer_change(CURLM *multi, long delay, void *context)
{
    (void)multi;
    struct daemon *daemon = context;
    if (delay < 0)
        event_del(daemon->uplink.timer);
    else
        timer_set(daemon->uplink.timer, delay);
    return 0;
}

static void start(struct daemon *daemon, struct channel *channel, const char *target,
                  const char *body, int64_t timeout)
{
    channel->busy = true;
    channel->call.session = &daemon->uplink.session;
    int error = call_prepare(&channel->call, &daemon->service.config, target, body, timeout);
    if (!error)
        error = hub_address_apply(&channel->call, &daemon->service.config, daemon->uplink.down);
    if (!error && curl_multi_add_handle(daemon->uplink.multi, channel->call.curl) != CURLM_OK)
        error = -ENOMEM;
    if (error)
        finish(daemon, channel, error);
}

static void send_report(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct daemon *daemon = context;
    struct uplink *uplink = &daemon->uplink;
    steps_report(daemon);
    if (uplink->reports.busy || !daemon->spool.count)
        return;
    uplink->hurried = false;
    auto_json json_object *name = json_object_new_string(daemon->name);
    auto_buf struct buf body = {0};
    buf_printf(&body, "{\"node\":%s,\"events\":", json_write(name));
    uplink->batch = spool_batch(&daemon->spool, uplink->batch_limit, &body);
    buf_printf(&body, ",\"backlog\":%zu}", daemon->spool.count - uplink->batch);
    start(daemon, &uplink->reports, "/v1/report", buf_text(&body), HUB_DEADLINE);
}

static void send_heartbeat(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct daemon *daemon = context;
    if (daemon->uplink.orders.busy)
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
    health_readings_to_json(daemon->monitor.standings, body);
    start(daemon, &daemon->uplink.orders, "/v1/heartbeat", json_write(body), wait + HUB_DEADLINE);
}

static void send_answer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct daemon *daemon = context;
    struct names *unsent = &daemon->uplink.unsent;
    if (daemon->uplink.answers.busy || !unsent->count)
        return;
    auto_free char *body = unsent->at[0];
    memmove(unsent->at, unsent->at + 1, --unsent->count * sizeof *unsent->at);
    start(daemon, &daemon->uplink.answers, "/v1/answer", body, HUB_DEADLINE);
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
            service_log("the hub refuses an event, which is dropped: %s",
                        buf_text(&uplink->reports.call.error));
        spool_acknowledge(&daemon->spool);
    }
    if (daemon->spool.count)
        timer_hasten(uplink->reports.timer,
                     uplink->hurried || daemon->spool.count > 16 ? 0 : LAZY_DELAY);
    else
        uplink->batch_limit = MAX_REPORT_EVENTS;
}

static void finish(struct daemon *daemon, struct channel *channel, int error)
{
    struct uplink *uplink = &daemon->uplink;
    bool is_report = channel == &uplink->reports, was_down = uplink->down;
    bool unfit = is_report && error == -EREMOTEIO &&
                 (channel->call.status == 400 || channel->call.status == 413);
    channel->busy = false;
    if (channel == &uplink->answers) {
        timer_set(channel->timer, 0);
        return;
    }
    uplink->down = error && !unfit;
    if (uplink->down) {
        if (!was_down)
            service_log("%s; will keep trying", buf_text(&channel->call.error));
        if (is_report && uplink->orders.busy)
            timer_hasten(channel->timer, daemon->service.config.heartbeat / 3);
        else
            timer_hasten(uplink->orders.timer, next_try(daemon));
    } else {
        uplink->backoff = 0;
        if (was_down) {
            service_log("the hub answers again");
            uplink_flush(daemon, true);
        }
        if (is_report)
            finish_report(daemon, error);
        else
            obey(daemon, channel->call.reply);
        if (!uplink->orders.busy)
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
        service_log("a %s event is lost: %s", type, strerror((int)-number));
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
    uplink->multi = curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ? curl_multi_init() : NULL;
    if (!uplink->multi) {
        service_log("cannot start libcurl");
        return -ENOMEM;
    }
    curl_multi_setopt(uplink->multi, CURLMOPT_SOCKETFUNCTION, on_socket_change);
    curl_multi_setopt(uplink->multi, CURLMOPT_SOCKETDATA, daemon);
    curl_multi_setopt(uplink->multi, CURLMOPT_TIMERFUNCTION, on_timer_change);
    curl_multi_setopt(uplink->multi, CURLMOPT_TIMERDATA, daemon);
    uplink->batch_limit = MAX_REPORT_EVENTS;
    uplink->timer = timer_new(&daemon->service, on_socket_ready, daemon);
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
        if (channels[i]->busy)
            curl_multi_remove_handle(uplink->multi, channels[i]->call.curl);
        call_free(&channels[i]->call);
        event_free(channels[i]->timer);
    }
    curl_multi_cleanup(uplink->multi);
    event_free(uplink->timer);
}
