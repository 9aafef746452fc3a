/* libmicrohttpd on the hub's event loop. A handler sees only a request that is whole, signed and
 * allowed. */
#include <fcntl.h>
#include <microhttpd.h>
#include <netinet/tcp.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/io.h"
#include "hub.h"

/* A connection costs its memory while it is open, and each node keeps one for its heartbeat. */
#define CONNECTION_BYTES (8 * KB) /* for its headers */
#define SPARE_FILES 64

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

int64_t request_age(const struct request *request)
{
    struct tcp_info facts = {0};
    getsockopt(socket_of(request->connection), IPPROTO_TCP, TCP_INFO, &facts,
               &(socklen_t){sizeof facts});
    return facts.tcpi_last_data_recv;
}

int64_t http_until_bunch(const struct hub *hub)
{
    int64_t gap = min64((int64_t)hub->cluster.nodes.count / 200, SECOND / 5);
    return max64(hub->bunch_sent_at + gap - clock_steady(), 0);
}

void http_send_bunch(struct hub *hub)
{
    for (struct request *request; (request = LIST_FIRST(&hub->answered));) {
        LIST_REMOVE(request, link);
        MHD_resume_connection(request->connection);
    }
    hub->bunch_sent_at = clock_steady();
    event_del(hub->bunch_timer);
    timer_hasten(hub->server_timer, 0);
}

/* Reports that are due in the same moment are stored first, and send the bunch. */
static void on_bunch(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct hub *hub = context;
    if (LIST_EMPTY(&hub->waiting[TOPIC_STORE]))
        http_send_bunch(hub);
}

static void respond(struct request *request, int status, const char *type, const void *bytes,
                    size_t length)
{
    struct MHD_Response *response = request->response =
        MHD_create_response_from_buffer(length, (void *)bytes, MHD_RESPMEM_MUST_COPY);
    auto_free char *signature = access_sign(request, status, bytes, length);
    request->status = status;
    share_charge(request, 0, (int64_t)length);
    if (response)
        MHD_add_response_header(response, "Content-Type", type);
    if (response && !request->contact && doorman_is_busy(request->hub))
        MHD_add_response_header(response, "Connection", "close");
    if (response && signature)
        MHD_add_response_header(response, AUTH_REPLY_HEADER, signature);
    if (response && !request->claim) { /* for a browser */
        MHD_add_response_header(response, "Content-Security-Policy",
                                "default-src 'self'; base-uri 'none'; frame-ancestors 'none'");
        MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
        MHD_add_response_header(response, "Cache-Control", "no-store");
    }
    if (request->suspended) {
        request->suspended = false;
        if (request->contact)
            request->contact->listening = NULL;
        LIST_REMOVE(request, link);
        event_del(request->timer);
        LIST_INSERT_HEAD(&request->hub->answered, request, link);
        timer_hasten(request->hub->bunch_timer, http_until_bunch(request->hub));
    }
}

static void respond_json(struct request *request, int status, json_object *reply)
{
    reply = trouble_overrule(request, &status, reply);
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
        request->timer = evtimer_new(request->hub->service.base, on_wake, request);
    if (left <= 0 || !request->timer || request->hub->stopping)
        return false;
    if (request->suspended)
        LIST_REMOVE(request, link);
    else
        MHD_suspend_connection(request->connection);
    request->suspended = true;
    request->waits++;
    LIST_INSERT_HEAD(&request->hub->waiting[topic], request, link);
    timer_set(request->timer, left);
    return true;
}

void request_wake(struct request *request)
{
    timer_hasten(request->timer, max64(request->rested - clock_steady(), 0));
}

void requests_wake(struct hub *hub, enum topic topic)
{
    struct request *request;
    LIST_FOREACH (request, &hub->waiting[topic], link)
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

static void on_connection(void *hub, struct MHD_Connection *connection, void **visitor,
                          enum MHD_ConnectionNotificationCode what)
{
    if (what == MHD_CONNECTION_NOTIFY_STARTED)
        *visitor = visitor_arrive(hub, socket_of(connection));
    else
        visitor_leave(hub, *visitor);
}

static enum MHD_Result on_request(void *hub, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *bytes,
                                  size_t *length, void **context)
{
    (void)version;
    struct request *request = *context;
    if (!request)
        return MHD_NO;
    if (!request->opened) {
        request->opened = true;
        access_admit(request, method, path);
        visitor_rest(hub, visitor_of(connection), request->status);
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
static void *on_begin(void *hub, const char *target, struct MHD_Connection *connection)
{
    struct request *request = calloc(1, sizeof *request);
    if (request)
        *request = (struct request){.hub = hub, .connection = connection, .uid = (uid_t)-1};
    if (request)
        text_replace(&request->target, text_or(target, ""));
    return request;
}

static void on_end(void *hub, struct MHD_Connection *connection, void **context,
                   enum MHD_RequestTerminationCode how)
{
    (void)how;
    visitor_rest(hub, visitor_of(connection), true);
    struct request *request = *context;
    if (!request)
        return;
    if (request->response)
        MHD_destroy_response(request->response);
    if (request->timer)
        event_free(request->timer);
    share_leave(request);
    canvass_free(request->canvass);
    json_object_put(request->body);
    buf_free(&request->upload);
    free(request->target);
    free(request->credential);
    free(request->claim);
    free(request);
    *context = NULL;
}

void http_run(struct hub *hub)
{
    MHD_UNSIGNED_LONG_LONG wait;
    MHD_run(hub->server);
    if (MHD_get_timeout(hub->server, &wait) == MHD_YES)
        timer_hasten(hub->server_timer, (int64_t)wait);
}

static void on_ready(evutil_socket_t fd, short what, void *hub)
{
    (void)fd, (void)what;
    http_run(hub);
}

static struct MHD_Daemon *start_server(struct hub *hub, unsigned flags, struct MHD_OptionItem *more)
{
    struct rlimit files = {1024, 1024};
    getrlimit(RLIMIT_NOFILE, &files);
    unsigned most = (unsigned)min64((int64_t)(files.rlim_cur & INT32_MAX), 4 * (int64_t)MAX_HOSTS);
    hub->doorman.most = most - 2 * SPARE_FILES;
    return MHD_start_daemon(
        MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME | flags, 0, NULL, NULL,
        on_request, hub, MHD_OPTION_URI_LOG_CALLBACK, on_begin, hub, MHD_OPTION_NOTIFY_COMPLETED,
        on_end, hub, MHD_OPTION_NOTIFY_CONNECTION, on_connection, hub, MHD_OPTION_CONNECTION_LIMIT,
        most - SPARE_FILES, MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES, MHD_OPTION_ARRAY, more,
        MHD_OPTION_END);
}

static int read_pem(const char *key, const char *path, struct buf *text)
{
    int error = file_read(AT_FDCWD, path, MAX_CONFIG_BYTES, text);
    if (error)
        service_log("cannot read %s, %s: %s", key, path, strerror(-error));
    return error;
}

int http_open(struct hub *hub)
{
    const struct config *config = &hub->service.config;
    static struct buf cert, key;
    TAILQ_INIT(&hub->doorman.resting);
    if (access_open(hub) < 0 ||
        (config->tls_cert &&
         (read_pem("tls_cert", config->tls_cert, &cert) < 0 ||
          read_pem("tls_key", text_or(config->tls_key, config->tls_cert), &key) < 0)))
        return -EIO;
    struct MHD_OptionItem tls[] = {
        {config->tls_cert ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, cert.data},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, key.data},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"},
        {MHD_OPTION_END, 0, NULL}};
    hub->server = start_server(hub, config->tls_cert ? MHD_USE_TLS : 0, tls);
    int port = config_hub_port(config),
        error = hub->server ? lobby_open(hub, (uint16_t)port) : -errno;
    if (!hub->server || error) {
        service_log("cannot listen on port %d: %s", port,
                    !hub->server && config->tls_cert
                        ? "tls_cert and tls_key must be a certificate and its key, in PEM, with no "
                          "passphrase"
                        : strerror(-error));
        return -EIO;
    }
    int fd = MHD_get_daemon_info(hub->server, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    hub->server_timer = timer_new(&hub->service, on_ready, hub);
    hub->bunch_timer = timer_new(&hub->service, on_bunch, hub);
    hub->server_ready = event_new(hub->service.base, fd, EV_READ | EV_PERSIST, on_ready, hub);
    timer_set(hub->server_timer, 0);
    return hub->server_ready && event_add(hub->server_ready, NULL) == 0 ? 0 : -ENOMEM;
}

void http_close(struct hub *hub)
{
    hub->stopping = true;
    lobby_close(hub);
    for (size_t topic = 0; topic < COUNT(hub->waiting); topic++)
        while (!LIST_EMPTY(&hub->waiting[topic]))
            request_refuse(LIST_FIRST(&hub->waiting[topic]), MHD_HTTP_SERVICE_UNAVAILABLE,
                           "the hub is stopping");
    http_send_bunch(hub);
    MHD_run(hub->server);
    event_free(hub->bunch_timer);
    event_free(hub->server_ready);
    event_free(hub->server_timer);
    MHD_stop_daemon(hub->server);
    doorman_close(hub);
    free(hub->sessions.at);
}
