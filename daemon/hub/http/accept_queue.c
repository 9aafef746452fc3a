/* Where new connections wait for the server.
 *
 * A large step makes thousands of nodes call in one instant. Left with the kernel they would
 * overflow its queue, which costs each a second, and a user's question would wait behind them all.
 * So they are accepted at once. With its first bytes each joins one of two lines that take turns:
 * one for users, and one for the rest. Here a connection costs a descriptor and no buffer.
 */
#include <event2/listener.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/clock.h"
#include "base/io.h"
#include "hub/core/service.h"
#include "hub/http/private.h"
#include "hub/http/server.h"

#define TURN 16            /* connections from each line */
#define TLS_HANDSHAKE 0x16 /* the first byte of that record */
#define ALPN_HTTP "\x08http/1.1"
#define AFTER_ERROR (SECOND / 10)

struct arrival {
    TAILQ_ENTRY(arrival) link;
    struct event *first_bytes; /* while it is silent */
    int64_t joined;            /* its line */
    int fd;
    bool encrypted; /* it starts with a TLS handshake */
    socklen_t length;
    struct sockaddr_in6 address;
};

static struct {
    struct evconnlistener *listener;
    struct event *timer;
    TAILQ_HEAD(line, arrival) silent;
    struct line users, others;
    int64_t count;
} lobby;

/* Daemons name themselves in plain HTTP, and offer no ALPN in TLS; commands and browsers do. This
 * only sets the order, so nothing is lost if a caller lies. */
static struct line *choose_line(struct arrival *arrival)
{
    char start[4 * KB];
    ssize_t length = recv(arrival->fd, start, sizeof start, MSG_PEEK);
    if (length <= 0)
        return length < 0 && errno == EAGAIN ? &lobby.silent : &lobby.others;
    arrival->encrypted = start[0] == TLS_HANDSHAKE;
    bool is_user = !arrival->encrypted
                       ? start[0] == 'G' && !memmem(start, (size_t)length, AUTH_DAEMON_AGENT,
                                                    strlen(AUTH_DAEMON_AGENT))
                       : memmem(start, (size_t)length, ALPN_HTTP, strlen(ALPN_HTTP)) != NULL;
    return is_user ? &lobby.users : &lobby.others;
}

static void leave(struct line *line, struct arrival *arrival, bool for_the_server)
{
    TAILQ_REMOVE(line, arrival, link);
    lobby.count--;
    if (arrival->first_bytes)
        event_free(arrival->first_bytes);
    /* A handshake is wasted on a daemon that is about to give up. */
    bool stale = line == &lobby.others && socket_age(arrival->fd) > HUB_DEADLINE * 4 / 5;

    if (for_the_server && !stale)
        http_add_connection(arrival->fd, arrival->encrypted, &arrival->address, arrival->length);
    else
        close(arrival->fd);
    free(arrival);
}

static void take_from(struct line *line, int64_t most, bool for_the_server)
{
    for (struct arrival *arrival = TAILQ_FIRST(line), *next; arrival && most-- > 0;
         arrival = next) {
        next = TAILQ_NEXT(arrival, link);
        leave(line, arrival, for_the_server);
    }
}

static void on_first_bytes(evutil_socket_t fd, short what, void *context)
{
    struct arrival *arrival = context;
    struct line *line = choose_line(arrival);
    (void)fd, (void)what;
    if (line == &lobby.silent) {
        leave(line, arrival, false);
    } else {
        TAILQ_REMOVE(&lobby.silent, arrival, link);
        TAILQ_INSERT_TAIL(line, arrival, link);
        arrival->joined = clock_steady();
    }
    timer_hasten(lobby.timer, 0);
}

/* A turn's worth always gets in, and the doorman makes room for it. */
static bool is_full(void)
{
    return lobby.count >= max64(doorman_room(), TURN);
}

static void on_arrival(struct evconnlistener *listener, evutil_socket_t fd,
                       struct sockaddr *address, int length, void *context)
{
    (void)context;
    struct arrival *arrival = malloc(sizeof *arrival);
    if (!arrival) {
        close(fd);
        return;
    }
    *arrival = (struct arrival){.joined = clock_steady(),
                                .fd = fd,
                                .length = (socklen_t)min64(length, sizeof arrival->address)};
    memcpy(&arrival->address, address, arrival->length);
    struct line *line = choose_line(arrival);
    TAILQ_INSERT_TAIL(line, arrival, link);
    lobby.count++;
    if (line == &lobby.silent &&
        (arrival->first_bytes = event_new(hub_service.base, fd, EV_READ, on_first_bytes, arrival)))
        timer_set(arrival->first_bytes, IDLE_SECONDS * SECOND);
    timer_hasten(lobby.timer, 0);
    if (is_full())
        evconnlistener_disable(listener);
}

/* Such as having no descriptor left. The socket stays ready, so the loop would spin. */
static void on_error(struct evconnlistener *listener, void *context)
{
    (void)context;
    evconnlistener_disable(listener);
    timer_hasten(lobby.timer, AFTER_ERROR);
}

static void on_timer(void)
{
    take_from(&lobby.others, TURN, true);
    take_from(&lobby.users, TURN, true);
    /* Those who say nothing must not keep others out. The doorman knows whom to end. */
    take_from(&lobby.silent, is_full() ? TURN : 0, true);
    http_run();
    if (is_full() || !TAILQ_EMPTY(&lobby.users) || !TAILQ_EMPTY(&lobby.others))
        timer_set(lobby.timer, 0);
    if (!is_full())
        evconnlistener_enable(lobby.listener);
}

int64_t http_accept_delay(void)
{
    const struct arrival *first = TAILQ_FIRST(&lobby.others);
    return first ? clock_steady() - first->joined : 0;
}

static struct evconnlistener *listen_at(const void *address, socklen_t length)
{
    int family = ((const struct sockaddr *)address)->sa_family;
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    struct evconnlistener *listener =
        fd >= 0 && bind(fd, (const struct sockaddr *)address, length) == 0
            ? evconnlistener_new(hub_service.base, on_arrival, NULL,
                                 LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, MAX_HOSTS, fd)
            : NULL;
    if (!listener)
        close_pointer(&fd);
    return listener;
}

int lobby_open(uint16_t port)
{
    struct sockaddr_in6 both = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    struct sockaddr_in older = {.sin_family = AF_INET, .sin_port = htons(port)};
    TAILQ_INIT(&lobby.silent);
    TAILQ_INIT(&lobby.users);
    TAILQ_INIT(&lobby.others);
    lobby.listener = listen_at(&both, sizeof both);
    if (!lobby.listener) /* many clusters boot without IPv6 */
        lobby.listener = listen_at(&older, sizeof older);
    if (!lobby.listener)
        return -errno;
    evconnlistener_set_error_cb(lobby.listener, on_error);
    lobby.timer = hub_timer(on_timer);
    return 0;
}

void lobby_close(void)
{
    evconnlistener_free(lobby.listener);
    event_free(lobby.timer);
    take_from(&lobby.silent, INT64_MAX, false);
    take_from(&lobby.users, INT64_MAX, false);
    take_from(&lobby.others, INT64_MAX, false);
}
