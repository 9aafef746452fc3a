#include <event2/buffer.h>

#include "base/clock.h"
#include "fleet.h"

#define PAUSE 20 /* between two heartbeats */
#define FIRST_BACKOFF 200

static struct timeval span(int64_t milliseconds)
{
    return (struct timeval){milliseconds / SECOND, milliseconds % SECOND * 1000};
}

void timer_within(struct event *timer, int64_t delay)
{
    struct timeval due, after = span(delay);
    if (!evtimer_pending(timer, &due) ||
        due.tv_sec * SECOND + due.tv_usec / 1000 > clock_wall() + delay)
        evtimer_add(timer, &after);
}

static json_object *trusted_reply(struct lane *lane, struct evhttp_request *reply)
{
    if (!reply || evhttp_request_get_response_code(reply) != HTTP_OK)
        return NULL;
    struct evbuffer *input = evhttp_request_get_input_buffer(reply);
    size_t length = evbuffer_get_length(input);
    const char *body = (const char *)evbuffer_pullup(input, -1);
    const char *signature =
        evhttp_find_header(evhttp_request_get_input_headers(reply), AUTH_REPLY_HEADER);
    auto_free char *wanted = auth_reply_claim(lane->credential, HTTP_OK, body, length),
                   *claim = NULL;
    auto_buf struct buf why = {0};
    uid_t uid;
    bool trusted =
        lane->sealed_in.expires
            ? auth_seal_fits(lane->sealed_in.key, wanted, signature)
            : signature &&
                  auth_open(fleet.config.munge_socket, signature, &uid, &claim, &why) == 0 &&
                  text_after(claim, wanted) &&
                  session_accept(&lane->member->session, text_after(claim, wanted), clock_steady());
    return trusted ? json_parse(body, length) : NULL;
}

static void acknowledge(struct member *member)
{
    struct names *events = &member->events;
    for (size_t i = 0; i < member->batch; i++)
        free(events->at[i]);
    events->count -= member->batch;
    memmove(events->at, events->at + member->batch, events->count * sizeof *events->at);
    fleet.unacknowledged -= (int64_t)member->batch;
    fleet.acknowledged += (int64_t)member->batch;
}

static void on_reply(struct evhttp_request *reply, void *context)
{
    struct lane *lane = context;
    struct member *member = lane->member;
    auto_json json_object *body = trusted_reply(lane, reply);
    int status = reply ? evhttp_request_get_response_code(reply) : 0;
    if (status == HTTP_SERVUNAVAIL && lane == &member->orders && !lane->sealed_in.expires &&
        !evhttp_find_header(evhttp_request_get_input_headers(reply), AUTH_REPLY_HEADER))
        text_replace(&lane->unspent, lane->credential);
    text_replace(&lane->credential, NULL);
    fleet.answered += (body != NULL) - member->answered;
    member->answered = body;
    member->down = !body;
    if (!body) {
        fleet.failures++;
        if (status == 401 && member->session.expires == lane->sealed_in.expires)
            member->session.expires = 0;
        lane->backoff =
            min64(max64(lane->backoff * 3 / 2, FIRST_BACKOFF), fleet.config.heartbeat / 3);
        timer_within(member->orders.credential ? lane->timer : member->orders.timer,
                     lane->backoff / 2 + random() % lane->backoff);
        return;
    }
    lane->backoff = 0;
    if (lane == &member->reports) {
        acknowledge(member);
    } else {
        fleet.heartbeats++;
        timer_within(lane->timer, PAUSE);
    }
    if (member->events.count)
        timer_within(member->reports.timer, lane == &member->reports ? 0 : SECOND);
    json_object *orders = json_list(body, "orders");
    json_each (order, orders)
        member_obey(member, order);
}

static void post(struct lane *lane, const char *target, const struct buf *fresh)
{
    struct session *session = &lane->member->session;
    auto_buf struct buf why = {0};
    auto_free char *unspent = lane->unspent;
    bool sealed = session->expires > clock_steady(), again = unspent && !sealed;
    lane->unspent = NULL;
    if (!again) {
        buf_free(&lane->body);
        buf_add(&lane->body, fresh->data, fresh->length);
    }
    const struct buf *body = &lane->body;
    auto_free char *claim = auth_request_claim("POST", target, body->data, body->length);
    lane->sealed_in = sealed ? *session : (struct session){0};
    lane->credential = sealed  ? session_sign(session, claim)
                       : again ? strdup(unspent)
                               : auth_sign(fleet.config.munge_socket, claim, &why);
    struct evhttp_request *request = lane->credential ? evhttp_request_new(on_reply, lane) : NULL;
    if (!request) {
        on_reply(NULL, lane);
        return;
    }
    auto_free char *header =
        text_format("%s%s", sealed ? SESSION_SCHEME : AUTH_SCHEME, lane->credential);
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Host", "head");
    evhttp_add_header(headers, "Content-Type", "application/json");
    evhttp_add_header(headers, AUTH_REQUEST_HEADER, header);
    if (!sealed)
        evhttp_add_header(headers, SESSION_WISH_HEADER, "new");
    evbuffer_add(evhttp_request_get_output_buffer(request), body->data, body->length);
    evhttp_make_request(lane->connection, request, EVHTTP_REQ_POST, target);
}

static void send_report(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct member *member = context;
    auto_buf struct buf body = {0};
    if (member->reports.credential || !member->events.count)
        return;
    member->batch = (size_t)min64((int64_t)member->events.count, MAX_REPORT_EVENTS);
    buf_printf(&body, "{\"node\":\"%s\",\"events\":[", member->name);
    for (size_t i = 0; i < member->batch; i++)
        buf_printf(&body, "%s%s", i ? "," : "", member->events.at[i]);
    buf_printf(&body, "],\"backlog\":%zu}", member->events.count - member->batch);
    post(&member->reports, "/v1/report", &body);
}

static void send_heartbeat(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct member *member = context;
    auto_buf struct buf body = {0};
    if (member->orders.credential)
        return;
    buf_printf(&body,
               "{\"node\":\"%s\",\"version\":\"" VERSION
               "\",\"wait\":%lld,\"clock\":%lld,\"real_memory\":%lld,",
               member->name, (long long)(member->down ? 0 : fleet.config.heartbeat),
               (long long)clock_wall(), (long long)member->real_memory);
    if (!member->events.count)
        buf_printf(&body, "\"health\":\"%s-%lld\",", fleet.stream,
                   (long long)member->health_number);
    buf_printf(&body, "\"readings\":%s}",
               json_write(json_member(fleet.health, "readings", json_type_object)));
    post(&member->orders, "/v1/heartbeat", &body);
}

void link_queue(struct member *member, json_object *event, int64_t delay)
{
    json_set_text(event, "stream", fleet.stream);
    json_set_number(event, "number", ++member->number);
    json_set_number(event, "time", clock_wall());
    names_add(&member->events, json_write(event));
    fleet.unacknowledged++;
    if (!member->down)
        timer_within(member->reports.timer, delay);
}

static void lane_open(struct lane *lane, struct member *member, event_callback_fn send,
                      int64_t timeout)
{
    struct timeval limit = span(timeout);
    /* Several addresses, since each has only so many ports. */
    auto_free char *address = text_format("127.0.0.%d", 1 + (int)((member - fleet.members) % 200));
    *lane = (struct lane){.member = member, .timer = evtimer_new(fleet.base, send, member)};
    lane->connection = evhttp_connection_base_new(fleet.base, NULL, address,
                                                  (ev_uint16_t)config_hub_port(&fleet.config));
    if (!lane->timer || !lane->connection)
        abort();
    evhttp_connection_set_timeout_tv(lane->connection, &limit);
}

void link_open(struct member *member)
{
    lane_open(&member->reports, member, send_report, HUB_DEADLINE);
    lane_open(&member->orders, member, send_heartbeat, fleet.config.heartbeat + HUB_DEADLINE);
    member->down = true;
    timer_within(member->orders.timer, random() % fleet.config.heartbeat);
}
