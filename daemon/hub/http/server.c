/* libmicrohttpd on the hub's event loop. A handler sees only a request that is whole, signed and
 * allowed. */
#include "hub/http/server.h"

#include <netinet/tcp.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/io.h"
#include "hub/core/service.h"
#include "hub/http/certificate.h"
#include "hub/http/private.h"
#include "hub/http/request.h"

/* A connection costs its memory while it is open, and each node keeps one for its heartbeat. */
#define CONNECTION_BYTES (8 * KB) /* for its headers */
#define SPARE_FILES 128

/* Of the groups that a client allows, the cheapest is taken: P-384 costs the hub several times as
 * much as X25519. */
#define TLS_PRIORITIES                                                                             \
    "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1:%SERVER_PRECEDENCE:-GROUP-ALL:+GROUP-X25519:"                \
    "+GROUP-SECP256R1:+GROUP-SECP384R1:+GROUP-SECP521R1:-CIPHER-ALL:+AES-128-GCM:"                 \
    "+AES-256-GCM:+CHACHA20-POLY1305"

#define EAGER_RUNS 3
#define HANDSHAKE_POLL 2 /* ms */

/* One instance of libmicrohttpd. */
struct server {
    struct MHD_Daemon *daemon;
    struct event *ready;
    int64_t idle_runs; /* since a request last made progress */
};

static struct {
    const struct route *routes;
    bool (*is_db_corrupt)(void);
    struct certificate certificate;
    struct server tls_server, plain_server;
    struct event *server_timer, *bunch_timer;
    int64_t bunch_sent_at;
    bool stopping;
    LIST_HEAD(, request) answered, waiting[TOPIC_COUNT];
} http;

const char *request_argument(const struct request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, name);
}

const char *request_header(const struct request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

static int socket_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

int64_t socket_age(int fd)
{
    struct tcp_info facts = {0};
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &facts, &(socklen_t){sizeof facts});
    return facts.tcpi_last_data_recv;
}

int64_t request_age(const struct request *request)
{
    return socket_age(socket_of(request->connection));
}

int64_t reply_batch_delay(void)
{
    int64_t gap = min64(http_clients / 200, SECOND / 5);
    return max64(http.bunch_sent_at + gap - clock_steady(), 0);
}

void reply_batch_send(void)
{
    for (struct request *request; (request = LIST_FIRST(&http.answered));) {
        LIST_REMOVE(request, link);
        MHD_resume_connection(request->connection);
    }
    http.bunch_sent_at = clock_steady();
    http.tls_server.idle_runs = 0;
    event_del(http.bunch_timer);
    timer_hasten(http.server_timer, 0);
}

/* Reports that are due in the same moment are stored first, and send the bunch. */
static void on_bunch(void)
{
    if (LIST_EMPTY(&http.waiting[TOPIC_STORE]))
        reply_batch_send();
}

static void suspend(struct request *request, enum topic topic)
{
    if (request->suspended)
        LIST_REMOVE(request, link);
    else
        MHD_suspend_connection(request->connection);
    request->suspended = true;
    LIST_INSERT_HEAD(&http.waiting[topic], request, link);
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
    LIST_INSERT_HEAD(&http.answered, request, link);
    timer_hasten(http.bunch_timer, reply_batch_delay());
}

static void on_munged(struct munged_result *result, void *context)
{
    struct request *request = context;
    request->munged = NULL;
    request->munged_done(result, request);
}

void request_ask_munged(struct request *request, enum munged_task task, const char *text,
                        munged_callback *done)
{
    request->munged_done = done;
    if (!http.stopping)
        request->munged = munged_submit(hub_service.base, hub_config()->munge_socket, task, text,
                                        on_munged, request);
    if (request->munged)
        suspend(request, TOPIC_MUNGED);
    else
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "the hub is %s",
                       http.stopping ? "stopping" : "out of memory");
}

static void respond(struct request *request, int status, const char *type, const void *bytes,
                    size_t length)
{
    struct MHD_Response *response = request->response =
        MHD_create_response_from_buffer(length, (void *)bytes, MHD_RESPMEM_MUST_COPY);
    request->status = status;
    auto_free char *token = access_node_token(request);
    share_charge(request, 0, (int64_t)length);
    if (response)
        MHD_add_response_header(response, "Content-Type", type);
    if (response && !request->long_poll && doorman_is_busy())
        MHD_add_response_header(response, "Connection", "close");
    if (response && token)
        MHD_add_response_header(response, AUTH_TOKEN_HEADER, token);
    if (response && !request->claim && !request->by_node_token) { /* for a browser */
        MHD_add_response_header(response, "Content-Security-Policy",
                                "default-src 'self'; base-uri 'none'; frame-ancestors 'none'");
        MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
        MHD_add_response_header(response, "Cache-Control", "no-store");
    }
    request_resume(request);
}

static void respond_json(struct request *request, int status, json_object *reply)
{
    if (request->route && request->route->reads_store &&
        (status == MHD_HTTP_OK || status == MHD_HTTP_NOT_FOUND) && http.is_db_corrupt &&
        http.is_db_corrupt()) {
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
    respond_json(request, status, reply);
}

static void run_handler(struct request *request)
{
    if (request->route->access == FOR_NODES) {
        request->route->serve(request);
        return;
    }
    int64_t before = clock_read(CLOCK_THREAD_CPUTIME_ID);
    request->route->serve(request);
    int64_t cost = clock_read(CLOCK_THREAD_CPUTIME_ID) - before;
    /* A question about a vast job is not worked out again for each of its reports. */
    request->rested = clock_steady() + 8 * cost;
    share_charge(request, cost, 0);
}

static void on_wake(evutil_socket_t fd, short what, void *request)
{
    (void)fd, (void)what;
    run_handler(request);
}

bool request_wait(struct request *request, enum topic topic, int64_t limit)
{
    int64_t left = request->arrived + limit - clock_steady();
    if (left > 0 && !request->timer)
        request->timer = evtimer_new(hub_service.base, on_wake, request);
    if (left <= 0 || !request->timer || http.stopping)
        return false;
    suspend(request, topic);

    timer_set(request->timer, left);
    return true;
}

void request_wake(struct request *request)
{
    if (request->suspended)
        timer_hasten(request->timer, max64(request->rested - clock_steady(), 0));
}

void requests_wake(enum topic topic)
{
    struct request *request;
    LIST_FOREACH (request, &http.waiting[topic], link)
        request_wake(request);
}

/* Handlers see C strings, so they would act on the part before a NUL as if it were the whole. */
static bool hides_nul(const struct request *request)
{
    for (const char *at = buf_text(&request->upload); (at = strchr(at, '\\')) && at[1]; at += 2)
        if (text_after(at, "\\u0000"))
            return true;
    return strstr(request->target, "%00");
}

static void serve(struct request *request, const char *method)
{
    const struct buf *upload = &request->upload;
    access_confirm(request, method);
    if (request->status)
        ;
    else if (hides_nul(request))
        request_refuse(request, MHD_HTTP_BAD_REQUEST, "no text in a request may hold a NUL");
    else if (text_equal(method, "POST") &&
             !(request->body = json_parse(buf_text(upload), upload->length)))
        request_refuse(request, MHD_HTTP_BAD_REQUEST,
                       "the body must be one JSON object, at most %d deep", MAX_JSON_DEPTH);
    else
        run_handler(request);
    buf_free(&request->upload);
}

static struct visitor *visitor_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static void on_connection(void *unused, struct MHD_Connection *connection, void **visitor,
                          enum MHD_ConnectionNotificationCode what)
{
    (void)unused;
    if (what == MHD_CONNECTION_NOTIFY_STARTED)
        *visitor = visitor_arrive(socket_of(connection));
    else
        visitor_leave(*visitor);
}

static enum MHD_Result on_request(void *unused, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *bytes,
                                  size_t *length, void **context)
{
    (void)unused;
    (void)version;
    struct request *request = *context;
    if (!request)
        return MHD_NO;
    http.tls_server.idle_runs = 0;
    if (!request->opened) {
        if (!request->status)
            access_admit(request, http.routes, method, path);
        if (request->suspended)
            return MHD_YES;
        request->opened = true;
        visitor_rest(visitor_of(connection), request->status);
    } else if (*length) {
        buf_add(&request->upload, bytes, *length);
        *length = 0;
    } else if (!request->status) {
        request->arrived = clock_steady();
        serve(request, method);
    }
    if (!request->status)
        return MHD_YES;
    return MHD_queue_response(connection, (unsigned)request->status, request->response);
}

/* Only here is the target seen as it was signed. */
static void *on_begin(void *unused, const char *target, struct MHD_Connection *connection)
{
    (void)unused;
    visitor_heard(visitor_of(connection));
    struct request *request = calloc(1, sizeof *request);
    if (!request)
        return NULL;
    *request = (struct request){.connection = connection, .uid = (uid_t)-1};
    request->encrypted = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_DAEMON)->daemon ==
                         http.tls_server.daemon;
    text_replace(&request->target, text_or(target, ""));
    return request;
}

static void on_end(void *unused, struct MHD_Connection *connection, void **context,
                   enum MHD_RequestTerminationCode how)
{
    (void)unused;
    (void)how;
    visitor_rest(visitor_of(connection), true);
    struct request *request = *context;
    if (!request)
        return;
    if (request->response)
        MHD_destroy_response(request->response);
    if (request->timer)
        event_free(request->timer);
    share_leave(request);
    if (request->free_context)
        request->free_context(request->context);
    json_object_put(request->body);
    buf_free(&request->upload);
    free(request->target);
    munged_cancel(request->munged);
    free(request->claim);
    free(request);
    *context = NULL;
}

/* libmicrohttpd asks to be run again at once for as long as any TLS handshake waits for its peer.
 * New data wakes it anyway, so after a few runs in which no request moved, it is only polled. */
static void run_server(struct server *server)
{
    MHD_UNSIGNED_LONG_LONG wait;
    if (!server->daemon)
        return;
    MHD_run(server->daemon);
    if (MHD_get_timeout(server->daemon, &wait) != MHD_YES)
        return;
    if (!wait && server == &http.tls_server && http_unheard && ++server->idle_runs > EAGER_RUNS)
        wait = HANDSHAKE_POLL;
    timer_hasten(http.server_timer, (int64_t)wait);
}

void http_run(void)
{
    run_server(&http.plain_server);
    run_server(&http.tls_server);
}

static void on_ready(evutil_socket_t fd, short what, void *unused)
{
    (void)fd, (void)what, (void)unused;
    http_run();
}

static bool start_server(struct server *server, unsigned flags, struct MHD_OptionItem *more)
{
    struct rlimit files = {1024, 1024};
    getrlimit(RLIMIT_NOFILE, &files);
    unsigned most = (unsigned)min64((int64_t)(files.rlim_cur & INT32_MAX), 4 * (int64_t)MAX_HOSTS);
    http_max_connections = most - 2 * SPARE_FILES;
    server->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME | flags, 0, NULL, NULL,
        on_request, NULL, MHD_OPTION_URI_LOG_CALLBACK, on_begin, NULL, MHD_OPTION_NOTIFY_COMPLETED,
        on_end, NULL, MHD_OPTION_NOTIFY_CONNECTION, on_connection, NULL,
        MHD_OPTION_CONNECTION_LIMIT, most - SPARE_FILES, MHD_OPTION_CONNECTION_TIMEOUT,
        IDLE_SECONDS, MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES,
        MHD_OPTION_ARRAY, more, MHD_OPTION_END);
    if (!server->daemon)
        return false;
    int fd = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    server->ready = event_new(hub_service.base, fd, EV_READ | EV_PERSIST, on_ready, NULL);
    return server->ready && event_add(server->ready, NULL) == 0;
}

static void stop_server(struct server *server)
{
    MHD_run(server->daemon);
    event_free(server->ready);
    MHD_stop_daemon(server->daemon);
}

int http_open(const struct route *routes, bool (*is_db_corrupt)(void))
{
    const struct config *config = hub_config();
    http.routes = routes;
    http.is_db_corrupt = is_db_corrupt;
    if (access_open() < 0 || certificate_open(&http.certificate, config) < 0)
        return -EIO;
    struct MHD_OptionItem none[] = {{MHD_OPTION_END, 0, NULL}};
    struct MHD_OptionItem tls[] = {{MHD_OPTION_HTTPS_MEM_CERT, 0, http.certificate.chain.data},
                                   {MHD_OPTION_HTTPS_MEM_KEY, 0, http.certificate.key.data},
                                   {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES},
                                   {MHD_OPTION_END, 0, NULL}};
    if (!start_server(&http.tls_server, MHD_USE_TLS, tls) ||
        !start_server(&http.plain_server, 0, none)) {
        log_error("cannot start libmicrohttpd with TLS");
        return -EIO;
    }
    int port = config_hub_port(config), error = lobby_open((uint16_t)port);
    if (error) {
        log_error("cannot listen on port %d: %s", port, strerror(-error));
        return -EIO;
    }
    http_prepare();
    timer_set(http.server_timer, 0);
    return 0;
}

void http_close(void)
{
    http.stopping = true;
    lobby_close();
    for (size_t topic = 0; topic < COUNT(http.waiting); topic++)
        while (!LIST_EMPTY(&http.waiting[topic]))
            request_refuse(LIST_FIRST(&http.waiting[topic]), MHD_HTTP_SERVICE_UNAVAILABLE,
                           "the hub is stopping");
    reply_batch_send();
    stop_server(&http.plain_server);
    stop_server(&http.tls_server);
    http_unprepare();
    doorman_close();
    certificate_close(&http.certificate);
}

void http_prepare(void)
{
    http.server_timer = hub_timer(http_run);
    http.bunch_timer = hub_timer(on_bunch);
}

void http_unprepare(void)
{
    event_free(http.bunch_timer);
    event_free(http.server_timer);
}

struct request *requests_waiting(enum topic topic)
{
    return LIST_FIRST(&http.waiting[topic]);
}

void http_set_client_count(int64_t count)
{
    http_clients = count;
}

const struct certificate *http_certificate(void)
{
    return &http.certificate;
}

void http_add_connection(int fd, bool encrypted, const void *address, socklen_t length)
{
    MHD_add_connection(encrypted ? http.tls_server.daemon : http.plain_server.daemon, fd, address,
                       length);
}
