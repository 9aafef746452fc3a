/* libmicrohttpd on the hub's event loop. A handler sees only a request that is complete,
 * authenticated and allowed. */
#include "hub/http/server.h"

#include <sys/resource.h>

#include "base/clock.h"
#include "hub/core/service.h"
#include "hub/http/accept_queue.h"
#include "hub/http/auth.h"
#include "hub/http/connections.h"
#include "hub/http/dispatch.h"
#include "hub/http/link_server.h"
#include "hub/http/token.h"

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
    struct certificate certificate;
    struct server tls_server, plain_server;
    struct event *timer;
} http;

static int socket_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static struct connection *entry_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static void on_connection(void *unused, struct MHD_Connection *connection, void **entry,
                          enum MHD_ConnectionNotificationCode what)
{
    (void)unused;
    if (what == MHD_CONNECTION_NOTIFY_STARTED)
        *entry = connection_open(socket_of(connection));
    else if (*entry)
        connection_close(*entry);
}

static enum MHD_Result on_request(void *unused, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *bytes,
                                  size_t *length, void **context)
{
    (void)unused;
    (void)version;
    struct request *request = *context;
    http.tls_server.idle_runs = 0;
    if (!request->admitted) {
        request->authorization = request_header(request, AUTH_REQUEST_HEADER);
        if (!request->status)
            auth_admit(request, http.routes, method, path);
        if (request->suspended)
            return MHD_YES;
        request->admitted = true;
        connection_set_idle(entry_of(connection), request->status);
    } else if (*length) {
        buf_add(&request->upload, bytes, *length);
        *length = 0;
    } else if (!request->status) {
        request->arrived = clock_steady();
        auth_check_signature(request, method, &http.certificate);
        if (!request->status)
            request_dispatch(request);
    }
    if (!request->status)
        return MHD_YES;
    return MHD_queue_response(connection, (unsigned)request->status, request->response);
}

/* Only this callback sees the target as the client signed it. */
static void *on_begin(void *unused, const char *target, struct MHD_Connection *connection)
{
    (void)unused;
    struct request *request = request_new(connection, text_or(target, ""));
    connection_note_request(entry_of(connection));
    request->encrypted = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_DAEMON)->daemon ==
                         http.tls_server.daemon;
    return request;
}

static void on_end(void *unused, struct MHD_Connection *connection, void **context,
                   enum MHD_RequestTerminationCode how)
{
    (void)unused, (void)how;
    connection_set_idle(entry_of(connection), true);
    if (*context)
        request_free(*context);
    *context = NULL;
}

/* libmicrohttpd asks to be run again at once for as long as any TLS handshake waits for its peer.
 * New data wakes it anyway, so after a few runs in which no request moved, it is only polled. */
static void run_server(struct server *server)
{
    MHD_UNSIGNED_LONG_LONG wait;
    MHD_run(server->daemon);
    if (MHD_get_timeout(server->daemon, &wait) != MHD_YES)
        return;
    if (!wait && server == &http.tls_server && connections_any_new() &&
        ++server->idle_runs > EAGER_RUNS)
        wait = HANDSHAKE_POLL;
    timer_hasten(http.timer, (int64_t)wait);
}

static void run_servers(void)
{
    run_server(&http.plain_server);
    run_server(&http.tls_server);
}

static void on_ready(evutil_socket_t fd, short what, void *unused)
{
    (void)fd, (void)what, (void)unused;
    run_servers();
}

static void on_batch_sent(void)
{
    http.tls_server.idle_runs = 0;
    timer_hasten(http.timer, 0);
}

static void on_accepted(int fd, bool encrypted, const struct sockaddr *address, socklen_t length)
{
    MHD_add_connection(encrypted ? http.tls_server.daemon : http.plain_server.daemon, fd, address,
                       length);
}

static bool start_server(struct server *server, unsigned flags, struct MHD_OptionItem *more)
{
    struct rlimit files = {1024, 1024};
    getrlimit(RLIMIT_NOFILE, &files);
    unsigned most = (unsigned)min64((int64_t)(files.rlim_cur & INT32_MAX), 4 * (int64_t)MAX_HOSTS);
    connections_set_limit(most - 2 * SPARE_FILES);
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
    server->ready = xalloc(event_new(hub_service.base, fd, EV_READ | EV_PERSIST, on_ready, NULL));
    return event_add(server->ready, NULL) == 0;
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
    if (token_make_key() < 0 || certificate_open(&http.certificate, config) < 0 ||
        link_server_open(routes, &http.certificate) < 0)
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
    int port = config_hub_port(config),
        error = accept_queue_open((uint16_t)port, on_accepted, run_servers);
    if (error) {
        log_error("cannot listen on port %d: %s", port, strerror(-error));
        return -EIO;
    }
    requests_open(on_batch_sent, is_db_corrupt);
    http.timer = hub_timer(run_servers);
    timer_set(http.timer, 0);
    return 0;
}

void http_close(void)
{
    accept_queue_close();
    requests_stop();
    link_server_close();
    stop_server(&http.plain_server);
    stop_server(&http.tls_server);
    requests_close();
    event_free(http.timer);
    rate_limit_close();
    certificate_close(&http.certificate);
}

const struct certificate *http_certificate(void)
{
    return &http.certificate;
}
