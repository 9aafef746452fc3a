#include "base/clock.h"
#include "fleet.h"

#define PAUSE 20 /* between two heartbeats */
#define FIRST_BACKOFF 200

/* Real nodes each have a munged, and these share one, so only a few log in for the first time at
 * once. A restart is not paced. */
#define MAX_FIRST_LOGINS 64
static struct {
    size_t started, finished;
} first_logins;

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
    json_object *body = error ? NULL : request->reply;
    fleet.answered += (body != NULL) - member->answered;
    member->answered = body;
    member->down = !body;
    if (!body) {
        fleet.failures++;
        lane->backoff =
            min64(max64(lane->backoff * 3 / 2, FIRST_BACKOFF), fleet.config.heartbeat / 3);
        timer_within(member->heartbeat.request.busy ? lane->timer : member->heartbeat.timer,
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
    struct heartbeat_reply reply = {0};
    codec_decode(&heartbeat_reply_schema, &reply, body, NULL);
    array_each (command, &reply.commands)
        member_handle_command(member, command);
    codec_free(&heartbeat_reply_schema, &reply);
}

static void on_late(const char *why)
{
    (void)why;
    fleet.failures++;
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
    hub_request_post(&member->reports.request, LINK_REPORT, buf_text(&body), HUB_DEADLINE);
}

static void send_heartbeat(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct member *member = context;
    if (member->heartbeat.request.busy)
        return;
    auto_free char *health_seq =
        text_format("%s-%lld", fleet.stream, (long long)member->health_number);
    struct heartbeat beat = {.node = member->name,
                             .version = VERSION,
                             .wait = member->down ? 0 : fleet.config.heartbeat,
                             .clock = clock_wall(),
                             .real_memory = member->real_memory,
                             .health_seq = member->events.count ? NULL : health_seq,
                             .readings = fleet.health.health.readings};
    auto_free char *body = codec_print(&heartbeat_schema, &beat);
    hub_request_post(&member->heartbeat.request, LINK_HEARTBEAT, body,
                     fleet.config.heartbeat + HUB_DEADLINE);
}

void link_queue(struct member *member, struct node_event *event, int64_t delay)
{
    text_replace(&event->stream, fleet.stream);
    event->number = ++member->number;
    event->time = clock_wall();
    auto_json json_object *encoded = node_event_encode(event);
    names_add(&member->events, json_write(encoded));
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

/* They start evenly over one heartbeat's interval, or later. */
static void start_first_logins(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what, (void)context;
    static int64_t began;
    began = began ? began : clock_steady();
    int64_t due = 1 + (clock_steady() - began) * (int64_t)fleet.count / fleet.config.heartbeat;
    due =
        min64(min64(due, (int64_t)fleet.count), (int64_t)first_logins.finished + MAX_FIRST_LOGINS);
    while ((int64_t)first_logins.started < due)
        timer_within(fleet.members[first_logins.started++].heartbeat.timer, 0);
    struct timeval pause = span(5);
    if (first_logins.started < fleet.count)
        event_base_once(fleet.base, -1, EV_TIMEOUT, start_first_logins, NULL, &pause);
}

static void on_connected(void *context)
{
    struct member *member = context;
    first_logins.finished++;
    timer_within(member->heartbeat.timer, 0);
}

void link_open(struct member *member)
{
    member->client = (struct hub_client){on_connected, member};
    hub_client_open(&member->client, fleet.base, &fleet.config);
    lane_open(&member->reports, member, send_report);
    member->reports.request.late = on_late;
    lane_open(&member->heartbeat, member, send_heartbeat);
    member->down = true;
    if (member == fleet.members)
        event_base_once(fleet.base, -1, EV_TIMEOUT, start_first_logins, NULL, NULL);
}
