#include "node/hub_client/hub_request.h"

#include "base/alloc.h"
#include "base/text.h"
#include "lib/service.h"

#define LONGEST_WAIT (5 * MINUTE)

static void finish(struct hub_request *request, int error, int status, const char *why)
{
    LIST_REMOVE(request, link);
    event_del(request->deadline);
    text_replace(&request->unsent, NULL);
    request->busy = false;
    request->status = status;
    request->why = why;
    request->done(request, error);
}

static void transmit(struct hub_request *request, const char *body)
{
    hub_connection_send(request->client->connection,
                        &(struct frame){request->id, request->kind, body, strlen(body)});
}

/* The time that it took to connect is not held against the new link. */
static void on_ready(void *context)
{
    struct hub_client *client = context;
    struct hub_request *request;
    client->heartbeat_missed = false;
    LIST_FOREACH (request, &client->busy, link) {
        timer_set(request->deadline, request->timeout);
        transmit(request, request->unsent);
        text_replace(&request->unsent, NULL);
    }
    client->on_connected(client->context);
}

/* The reply to a request that has timed out matches none. */
static void on_frame(void *context, const struct frame *frame)
{
    struct hub_client *client = context;
    struct hub_request *request = LIST_FIRST(&client->busy);
    client->heartbeat_missed = false;
    while (request && request->id != frame->id)
        request = LIST_NEXT(request, link);
    if (!request)
        return;
    auto_json json_object *reply = request->reply = json_parse(frame->body, frame->length);
    const char *refusal = json_text(reply, "error");
    int error = frame->code == 200 && reply ? 0 : refusal ? -EREMOTEIO : -EPROTO;
    finish(request, error, frame->code, text_or(refusal, "the hub's reply is not valid"));
    request->reply = NULL;
}

static void on_closed(void *context, const char *why)
{
    struct hub_client *client = context;
    for (struct hub_request *request = LIST_FIRST(&client->busy), *next; request; request = next) {
        next = LIST_NEXT(request, link);
        finish(request, -EHOSTUNREACH, 0, why);
    }
}

static void on_deadline(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct hub_request *request = context;
    auto_free char *why = text_format("the hub at %s does not answer: %s",
                                      request->client->config->hub, strerror(ETIMEDOUT));
    struct hub_client *client = request->client;
    request->waited += request->timeout;
    if (request->late && !request->unsent && request->waited < LONGEST_WAIT) {
        timer_set(request->deadline, request->timeout);
        request->late(why);
        return;
    }
    bool missed = request->kind == LINK_HEARTBEAT && !request->unsent;
    if (missed && client->heartbeat_missed) {
        hub_connection_close(client->connection, "%s", why);
        return;
    }
    client->heartbeat_missed |= missed;
    finish(request, -EHOSTUNREACH, 0, why);
}

void hub_request_post(struct hub_request *request, enum link_request kind, const char *body,
                      int64_t timeout)
{
    struct hub_client *client = request->client;
    bool ready = hub_connection_ensure(client->connection);
    if (!request->deadline)
        request->deadline = xalloc(evtimer_new(client->base, on_deadline, request));
    client->last_id = (uint16_t)(client->last_id % UINT16_MAX + 1); /* never LINK_OWN_ID */
    request->id = client->last_id;
    request->kind = kind;
    request->timeout = timeout;
    request->waited = 0;
    request->busy = true;
    LIST_INSERT_HEAD(&client->busy, request, link);
    timer_set(request->deadline, timeout);
    if (strlen(body) > MAX_REQUEST_BYTES)
        finish(request, -EREMOTEIO, 413, "it is larger than the hub's limit");
    else if (ready)
        transmit(request, body);
    else
        request->unsent = xstrdup(body);
}

void hub_request_free(struct hub_request *request)
{
    if (request->busy)
        LIST_REMOVE(request, link);
    if (request->deadline)
        event_free(request->deadline);
    free(request->unsent);
}

void hub_client_open(struct hub_client *client, struct event_base *base,
                     const struct config *config)
{
    static const struct hub_connection_callbacks callbacks = {on_ready, on_frame, on_closed};
    client->base = base;
    client->config = config;
    client->connection = hub_connection_new(base, config, &callbacks, client);
}

void hub_client_close(struct hub_client *client)
{
    hub_connection_free(client->connection);
}
