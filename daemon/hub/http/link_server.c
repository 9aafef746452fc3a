/* The links have an epoll instance of their own, of which a few are served in each turn of the
 * event loop. So users are answered while thousands of nodes report at once, and what the hub has
 * no time for waits in the kernel and on the nodes. */
#include "hub/http/link_server.h"

#include <poll.h>
#include <sys/epoll.h>

#include "base/clock.h"
#include "base/io.h"
#include "hub/core/service.h"
#include "hub/http/auth.h"
#include "hub/http/connections.h"
#include "hub/http/dispatch.h"
#include "hub/http/ticket.h"
#include "lib/frame.h"
#include "lib/tls_stream.h"

#define BATCH 32
#define MAX_STARTING 256
#define STARTING_TIME (SECOND / 2) /* a slower link no longer keeps others waiting */
#define LOGIN_DEADLINE (10 * SECOND)
#define IDLE_TIME (30 * SECOND) /* with no request open; a daemon always has a heartbeat */
#define MAX_LOGIN_BYTES (8 * KB)
#define MAX_FRAMES_TO_LOG_IN 2

/* Times are on the steady clock. */
struct link {
    TAILQ_ENTRY(link) all, starting;
    struct tls_stream stream; /* once closed, the link lasts until its requests have ended */
    struct connection *connection;
    LIST_HEAD(, request) requests;
    int request_count, frames_before_login;
    int64_t active_at, expires;
    bool is_starting, logged_in, awaits_write;
};

static struct {
    const struct route *routes[LINK_ANSWER + 1];
    const struct certificate *certificate;
    gnutls_certificate_credentials_t credentials;
    gnutls_psk_server_credentials_t tickets;
    int epoll;
    struct event *ready, *sweep;
    TAILQ_HEAD(, link) all, starting;
    int64_t starting_count;
    int64_t behind_since; /* every batch has been full since then; or 0 */
} links;

static bool is_closed(const struct link *link)
{
    return link->stream.fd < 0;
}

static void end_starting(struct link *link)
{
    if (!link->is_starting)
        return;
    TAILQ_REMOVE(&links.starting, link, starting);
    links.starting_count--;
    link->is_starting = false;
}

/* Reports that have arrived are still stored. A held heartbeat ends, so that commands wait for the
 * next link. sweep() frees the link. */
static void close_link(struct link *link, const char *why)
{
    if (is_closed(link))
        return;
    log_debug("closed a node's link: %s", why);
    epoll_ctl(links.epoll, EPOLL_CTL_DEL, link->stream.fd, NULL); /* a child may share it */
    tls_stream_close(&link->stream);
    connection_close(link->connection);
    end_starting(link);
    struct request *request;
    LIST_FOREACH (request, &link->requests, of_link)
        if (request->long_poll && !request->status)
            request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "the link has closed");
}

/* Takes the result of a call to the stream. A node that does not read is not read from. */
static void watch(struct link *link, int error)
{
    if (error) {
        close_link(link, gnutls_strerror(error));
    } else if (link->awaits_write != link->stream.wants_write) {
        link->awaits_write = link->stream.wants_write;
        epoll_ctl(links.epoll, EPOLL_CTL_MOD, link->stream.fd,
                  &(struct epoll_event){link->awaits_write ? EPOLLOUT : EPOLLIN, {link}});
    }
}

static void note_activity(struct link *link)
{
    link->active_at = clock_steady();
    if (link->logged_in)
        connection_set_idle(link->connection, !link->request_count);
}

static void accept_login(struct link *link, int64_t lifetime)
{
    link->logged_in = true;
    link->expires = clock_steady() + lifetime;
    end_starting(link);
}

/* The credential has been decoded. */
static void finish_login(struct link *link, struct request *request)
{
    auth_check_login(request, links.certificate);
    if (request->status)
        return;
    accept_login(link, AUTH_TOKEN_LIFETIME);
    CLEANUP(link_ticket_free)
    struct link_ticket ticket = ticket_issue(links.certificate, clock_wall());
    request_answer(request, codec_encode(&link_ticket_schema, &ticket));
}

/* Sends the reply of a request that no longer waits, and frees it. */
static void finish_request(struct request *request)
{
    struct link *link = request->via_link;
    if (!request->status)
        finish_login(link, request);
    LIST_REMOVE(request, of_link);
    link->request_count--;
    if (!is_closed(link)) {
        frame_write(&link->stream.out,
                    &(struct frame){request->frame_id, (uint16_t)request->status,
                                    buf_text(&request->reply), request->reply.length});
        note_activity(link);
        watch(link, tls_stream_flush(&link->stream));
    }
    request_free(request);
}

static void start_request(struct link *link, const struct frame *frame)
{
    const struct route *route =
        frame->code < COUNT(links.routes) ? links.routes[frame->code] : NULL;
    struct request *request = request_new(NULL, route ? route->path : "a link's request");
    LIST_INSERT_HEAD(&link->requests, request, of_link);
    link->request_count++;
    note_activity(link);
    request->via_link = link;
    request->frame_id = frame->id;
    request->resumed = finish_request;
    request->route = route;
    request->arrived = link->active_at;
    buf_add(&request->upload, frame->body, frame->length);
    if (frame->code == LINK_KEY || frame->code == LINK_LOGIN)
        request->authorization = buf_text(&request->upload);

    if (frame->code == LINK_LOGIN) {
        auth_check_credential(request);
    } else if (frame->code == LINK_KEY) {
        request_run_handler(request);
    } else if (!link->logged_in) {
        request_refuse(request, MHD_HTTP_UNAUTHORIZED, "log in first");
    } else if (!route) {
        request_refuse(request, MHD_HTTP_NOT_FOUND, "this hub (" VERSION ") has no request %d",
                       frame->code);
    } else {
        request->uid = 0;
        request_dispatch(request);
    }
    if (!request->has_waited)
        finish_request(request);
}

static void take_frames(struct link *link)
{
    size_t offset = 0;
    for (struct frame frame; !is_closed(link);) {
        int error = frame_read(&link->stream.in, &offset,
                               link->logged_in ? MAX_REQUEST_BYTES : MAX_LOGIN_BYTES, &frame);
        if (error == -EAGAIN) {
            tls_stream_consume(&link->stream, offset);
            return;
        }
        if (error)
            close_link(link, "a request is too large");
        else if (link->request_count >= LINK_MAX_REQUESTS ||
                 (!link->logged_in && ++link->frames_before_login > MAX_FRAMES_TO_LOG_IN))
            close_link(link, "too many requests");
        else
            start_request(link, &frame);
    }
}

static int find_ticket_key(gnutls_session_t session, const char *name, gnutls_datum_t *key)
{
    (void)session;
    struct label text = ticket_key(links.certificate, name);
    if (!ticket_time_left(name, clock_wall()) || !*text.text)
        return -1;
    *key = (gnutls_datum_t){xalloc(gnutls_malloc(AUTH_HEX_LENGTH)), AUTH_HEX_LENGTH};
    memcpy(key->data, text.text, key->size);
    return 0;
}

/* A ticket continues the login that earned it, and does not lengthen that. */
static void continue_handshake(struct link *link)
{
    struct tls_stream *stream = &link->stream;
    watch(link, tls_stream_handshake(stream));
    if (!stream->established)
        return;
    if (tls_stream_used_ticket(stream))
        accept_login(
            link, ticket_time_left(gnutls_psk_server_get_username(stream->session), clock_wall()));
    tls_stream_release_session(stream);
}

static void serve(struct link *link)
{
    struct tls_stream *stream = &link->stream;
    if (is_closed(link))
        return;
    if (!stream->established) {
        continue_handshake(link);
    } else if (link->awaits_write) {
        watch(link, tls_stream_flush(stream));
    } else {
        watch(link, tls_stream_receive(stream));
        take_frames(link);
    }
}

static void on_ready(evutil_socket_t fd, short what, void *unused)
{
    (void)what, (void)unused;
    struct epoll_event ready[BATCH];
    int count = epoll_wait(fd, ready, BATCH, 0);
    if (count < BATCH)
        links.behind_since = 0;
    else if (!links.behind_since)
        links.behind_since = clock_steady();
    for (int i = 0; i < count; i++)
        serve(ready[i].data.ptr);
}

int64_t link_server_delay(void)
{
    if (links.behind_since && poll(&(struct pollfd){links.epoll, POLLIN}, 1, 0) == 0)
        links.behind_since = 0;
    return links.behind_since ? clock_steady() - links.behind_since : 0;
}

static void sweep(void)
{
    int64_t now = clock_steady();
    for (struct link *link = TAILQ_FIRST(&links.all), *next; link; link = next) {
        next = TAILQ_NEXT(link, all);
        if (now > link->expires)
            close_link(link, "it has no login, or that has expired");
        else if (!link->request_count && now - link->active_at > IDLE_TIME)
            close_link(link, "it is idle");
        if (is_closed(link) && !link->request_count) {
            TAILQ_REMOVE(&links.all, link, all);
            free(link);
        }
    }
    timer_set(links.sweep, 2 * SECOND);
}

int64_t link_server_room(void)
{
    int64_t now = clock_steady();
    for (struct link *oldest;
         (oldest = TAILQ_FIRST(&links.starting)) && now - oldest->active_at > STARTING_TIME;)
        end_starting(oldest);
    return MAX_STARTING - links.starting_count;
}

void link_server_accept(int fd)
{
    struct link *link = xcalloc(1, sizeof *link);
    int64_t now = clock_steady();
    *link = (struct link){.stream = {fd},
                          .connection = connection_open(fd),
                          .active_at = now,
                          .expires = now + LOGIN_DEADLINE,
                          .is_starting = true};
    connection_note_request(link->connection);
    TAILQ_INSERT_TAIL(&links.all, link, all);
    TAILQ_INSERT_TAIL(&links.starting, link, starting);
    links.starting_count++;
    if (epoll_ctl(links.epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {link}}) < 0)
        close_link(link, strerror(errno));
    else
        watch(link, tls_stream_start(&link->stream, GNUTLS_SERVER, links.credentials));
    if (!is_closed(link))
        watch(link, gnutls_credentials_set(link->stream.session, GNUTLS_CRD_PSK, links.tickets));
    serve(link);
}

static gnutls_datum_t datum_of(const struct buf *text)
{
    return (gnutls_datum_t){(unsigned char *)text->data, (unsigned)text->length};
}

int link_server_open(const struct route *routes, const struct certificate *certificate)
{
    bool known;
    links.routes[LINK_KEY] = route_find(routes, "GET", "/v1/key", &known);
    links.routes[LINK_REPORT] = route_find(routes, "POST", "/v1/report", &known);
    links.routes[LINK_HEARTBEAT] = route_find(routes, "POST", "/v1/heartbeat", &known);
    links.routes[LINK_ANSWER] = route_find(routes, "POST", "/v1/answer", &known);
    links.certificate = certificate;
    TAILQ_INIT(&links.all);
    TAILQ_INIT(&links.starting);

    gnutls_datum_t chain = datum_of(&certificate->chain), key = datum_of(&certificate->key);
    int error = gnutls_certificate_allocate_credentials(&links.credentials);
    if (!error)
        error = gnutls_psk_allocate_server_credentials(&links.tickets);
    if (!error)
        error = gnutls_certificate_set_x509_key_mem(links.credentials, &chain, &key,
                                                    GNUTLS_X509_FMT_PEM);
    if (error < 0 || (links.epoll = epoll_create1(EPOLL_CLOEXEC)) < 0) {
        log_error("cannot serve the nodes: %s",
                  error < 0 ? gnutls_strerror(error) : strerror(errno));
        return -EIO;
    }
    gnutls_psk_set_server_credentials_function(links.tickets, find_ticket_key);
    links.ready =
        xalloc(event_new(hub_service.base, links.epoll, EV_READ | EV_PERSIST, on_ready, NULL));
    event_add(links.ready, NULL);
    links.sweep = hub_timer(sweep);
    sweep();
    return 0;
}

void link_server_close(void)
{
    struct link *link;
    TAILQ_FOREACH (link, &links.all, all)
        close_link(link, "the hub is stopping");
    sweep();
    event_free(links.sweep);
    event_free(links.ready);
    close_pointer(&links.epoll);
    gnutls_psk_free_server_credentials(links.tickets);
    gnutls_certificate_free_credentials(links.credentials);
}
