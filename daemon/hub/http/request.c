#include "hub/http/request.h"

#include "base/clock.h"
#include "client/auth.h"
#include "hub/core/service.h"
#include "hub/http/connections.h"
#include "hub/http/dispatch.h"
#include "hub/http/token.h"

static struct {
    void (*batch_sent)(void);
    bool (*is_db_corrupt)(void);
    struct event *batch_timer;
    bool stopping;
    LIST_HEAD(, request) answered, waiting[TOPIC_COUNT];
} requests;

const char *request_argument(const struct request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, name);
}

const char *request_header(const struct request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

void reply_batch_send(void)
{
    bool any_http = false;
    event_del(requests.batch_timer);
    for (struct request *request; (request = LIST_FIRST(&requests.answered));) {
        LIST_REMOVE(request, link);
        any_http |= !request->resumed;
        if (request->resumed)
            request->resumed(request);
        else
            MHD_resume_connection(request->connection);
    }
    if (any_http)
        requests.batch_sent();
}

static void suspend(struct request *request, enum topic topic)
{
    if (request->suspended)
        LIST_REMOVE(request, link);
    else if (!request->via_link)
        MHD_suspend_connection(request->connection);
    request->suspended = request->has_waited = true;
    LIST_INSERT_HEAD(&requests.waiting[topic], request, link);
}

void request_resume(struct request *request)
{
    if (!request->suspended)
        return;
    request->suspended = false;
    if (request->long_poll)
        *request->long_poll = NULL;
    LIST_REMOVE(request, link);
    if (request->timer)
        event_del(request->timer);
    LIST_INSERT_HEAD(&requests.answered, request, link);
    timer_hasten(requests.batch_timer, 0);
}

static void on_credential_task_done(struct credential_result *result, void *context)
{
    struct request *request = context;
    request->credential_job = NULL;
    request->credential_done(result, request);
}

void request_run_credential_task(struct request *request, enum credential_task task,
                                 const char *text, credential_callback *done)
{
    if (requests.stopping) {
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "the hub is stopping");
        return;
    }
    request->credential_done = done;
    request->credential_job = credential_submit(hub_service.base, hub_config()->munge_socket, task,
                                                text, on_credential_task_done, request);
    suspend(request, TOPIC_CREDENTIAL);
}

static void add_headers(const struct request *request, const char *type)
{
    struct MHD_Response *response = request->response;
    MHD_add_response_header(response, "Content-Type", type);
    if (!request->long_poll && connections_are_many())
        MHD_add_response_header(response, "Connection", "close");
    bool from_node = request->route && request->route->access == FOR_NODES;
    if (from_node && request->claim && request->status == MHD_HTTP_OK) {
        auto_free char *token = token_for_node();
        MHD_add_response_header(response, AUTH_TOKEN_HEADER, token);
    }
    if (!request->claim && !request->via_node_token) { /* for a browser */
        MHD_add_response_header(response, "Content-Security-Policy",
                                "default-src 'self'; base-uri 'none'; frame-ancestors 'none'");
        MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
        MHD_add_response_header(response, "Cache-Control", "no-store");
    }
}

static void respond(struct request *request, int status, const char *type, const void *bytes,
                    size_t length)
{
    request->status = status;
    if (request->via_link) {
        buf_add(&request->reply, bytes, length);
    } else {
        request->response =
            xalloc(MHD_create_response_from_buffer(length, (void *)bytes, MHD_RESPMEM_MUST_COPY));
        add_headers(request, type);
    }
    rate_limit_charge(&request->quota, 0, (int64_t)length, clock_steady());
    request_resume(request);
}

static void respond_json(struct request *request, int status, json_object *reply)
{
    if (request->route && request->route->reads_store &&
        (status == MHD_HTTP_OK || status == MHD_HTTP_NOT_FOUND) && requests.is_db_corrupt()) {
        json_object_put(reply);
        reply = json_object_new_object();
        json_set_text(reply, "error", "the hub's database is damaged; see: rollcall status");
        status = MHD_HTTP_SERVICE_UNAVAILABLE;
    }
    const char *text = json_write(reply);
    respond(request, status, "application/json", text, strlen(text));
    json_object_put(reply);
}

void request_answer(struct request *request, json_object *reply)
{
    respond_json(request, MHD_HTTP_OK, reply);
}

void request_send(struct request *request, const char *type, const void *bytes, size_t length)
{
    respond(request, MHD_HTTP_OK, type, bytes, length);
}

void request_refuse(struct request *request, int status, const char *format, ...)
{
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    text_set_formatted(line, format, arguments);
    va_end(arguments);
    json_object *reply = json_object_new_object();
    json_set_text(reply, "error", line);
    log_debug("refused %.80s to uid %d with %d: %s", request->target, (int)request->uid, status,
              line);
    respond_json(request, status, reply);
}

void request_run_handler(struct request *request)
{
    if (request->route->access == FOR_NODES) {
        request->route->serve(request);
        return;
    }
    int64_t before = clock_read(CLOCK_THREAD_CPUTIME_ID);
    request->route->serve(request);
    int64_t cost = clock_read(CLOCK_THREAD_CPUTIME_ID) - before;
    /* An expensive handler is not run again for each report of a large job. */
    request->wake_after = clock_steady() + 8 * cost;
    rate_limit_charge(&request->quota, cost, 0, clock_steady());
}

/* Handlers see C strings, so they would act on the part before a NUL as if it were the whole. */
static bool hides_nul(const struct request *request)
{
    for (const char *at = buf_text(&request->upload); (at = strchr(at, '\\')) && at[1]; at += 2)
        if (text_after(at, "\\u0000"))
            return true;
    return strstr(request->target, "%00");
}

void request_dispatch(struct request *request)
{
    const struct buf *upload = &request->upload;
    if (hides_nul(request))
        request_refuse(request, MHD_HTTP_BAD_REQUEST, "no text in a request may hold a NUL");
    else if (text_equal(request->route->method, "POST") &&
             !(request->body = json_parse(buf_text(upload), upload->length)))
        request_refuse(request, MHD_HTTP_BAD_REQUEST,
                       "the body must be one JSON object, at most %d deep", MAX_JSON_DEPTH);
    else
        request_run_handler(request);
    buf_free(&request->upload);
}

static void on_wake(evutil_socket_t fd, short what, void *request)
{
    (void)fd, (void)what;
    request_run_handler(request);
}

bool request_wait(struct request *request, enum topic topic, int64_t limit)
{
    int64_t left = request->arrived + limit - clock_steady();
    if (left <= 0 || requests.stopping)
        return false;
    if (!request->timer)
        request->timer = xalloc(evtimer_new(hub_service.base, on_wake, request));
    suspend(request, topic);
    timer_set(request->timer, left);
    return true;
}

void request_wake(struct request *request)
{
    if (request->suspended)
        timer_hasten(request->timer, max64(request->wake_after - clock_steady(), 0));
}

void requests_wake(enum topic topic)
{
    struct request *request;
    LIST_FOREACH (request, &requests.waiting[topic], link)
        request_wake(request);
}

struct request *requests_waiting(enum topic topic)
{
    return LIST_FIRST(&requests.waiting[topic]);
}

struct request *request_new(struct MHD_Connection *connection, const char *target)
{
    struct request *request = xcalloc(1, sizeof *request);
    *request =
        (struct request){.connection = connection, .uid = (uid_t)-1, .target = xstrdup(target)};
    return request;
}

void request_free(struct request *request)
{
    if (request->response)
        MHD_destroy_response(request->response);
    if (request->timer)
        event_free(request->timer);
    if (request->free_context)
        request->free_context(request->context);
    rate_limit_leave(&request->quota);
    credential_cancel(request->credential_job);
    free(request->why_not_slurm);
    json_object_put(request->body);
    buf_free(&request->upload);
    buf_free(&request->reply);
    free(request->target);
    free(request->claim);
    free(request);
}

void requests_open(void (*batch_sent)(void), bool (*is_db_corrupt)(void))
{
    requests.batch_sent = batch_sent;
    requests.is_db_corrupt = is_db_corrupt;
    requests.batch_timer = hub_timer(reply_batch_send);
}

void requests_stop(void)
{
    requests.stopping = true;
    for (enum topic topic = 0; topic < TOPIC_COUNT; topic++)
        while (requests_waiting(topic))
            request_refuse(requests_waiting(topic), MHD_HTTP_SERVICE_UNAVAILABLE,
                           "the hub is stopping");
    reply_batch_send();
}

void requests_close(void)
{
    event_free(requests.batch_timer);
    memset(&requests, 0, sizeof requests);
}
