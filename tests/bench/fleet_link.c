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

static void on_reply(struct hub_request *request, int error)
{
    struct lane *lane = request->context;
    struct member *member = lane->member;
    json_object *body = error ? NULL : request->call.reply;
    fleet.answered += (body != NULL) - member->answered;
    member->answered = body;
    member->down = !body;
    if (!body) {
        fleet.failures++;
        lane->backoff =
            min64(max64(lane->backoff * 3 / 2, FIRST_BACKOFF), fleet.config.heartbeat / 3);
        timer_within(member->orders.request.busy ? lane->timer : member->orders.timer,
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

static void send_report(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct member *member = context;
    auto_buf struct buf body = {0};
    if (member->reports.request.busy || !member->events.count)
        return;
    member->batch = (size_t)min64((int64_t)member->events.count, MAX_REPORT_EVENTS);
    buf_printf(&body, "{\"node\":\"%s\",\"events\":[", member->name);
    for (size_t i = 0; i < member->batch; i++)
        buf_printf(&body, "%s%s", i ? "," : "", member->events.at[i]);
    buf_printf(&body, "],\"backlog\":%zu}", member->events.count - member->batch);
    hub_request_post(&member->reports.request, "/v1/report", buf_text(&body), HUB_DEADLINE);
}

static void send_heartbeat(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct member *member = context;
    auto_buf struct buf body = {0};
    if (member->orders.request.busy)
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
    hub_request_post(&member->orders.request, "/v1/heartbeat", buf_text(&body),
                     fleet.config.heartbeat + HUB_DEADLINE);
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

static void lane_open(struct lane *lane, struct member *member, event_callback_fn send)
{
    *lane = (struct lane){.member = member,
                          .request = {&member->client, on_reply, lane},
                          .timer = evtimer_new(fleet.base, send, member)};
    if (!lane->timer)
        abort();
}

void link_open(struct member *member)
{
    /* A loopback address for each node, or libcurl would let nodes share their connections. */
    int index = (int)(member - fleet.members);
    member->config = fleet.config;
    member->config.hub =
        text_format("127.1.%d.%d:%d", index / 250, 1 + index % 250, config_hub_port(&fleet.config));
    member->client = (struct hub_client){&fleet.transport, &member->config};
    lane_open(&member->reports, member, send_report);
    lane_open(&member->orders, member, send_heartbeat);
    member->down = true;
    timer_within(member->orders.timer, random() % fleet.config.heartbeat);
}
