#include "hub/http/accept_queue.h"

#include <event2/listener.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "hub/core/service.h"
#include "hub/http/connections.h"
#include "hub/http/link_server.h"
#include "lib/frame.h"

#define BATCH 16           /* connections taken from each queue at a time */
#define TLS_HANDSHAKE 0x16 /* the first byte of that record */
#define ALPN_HTTP "\x08http/1.1"
#define LINK_ROOM_POLL 2 /* ms */
#define ERROR_DELAY (SECOND / 10)

struct pending {
    TAILQ_ENTRY(pending) link;
    struct event *first_bytes; /* until it has sent something */
    int64_t joined;            /* when it joined its queue */
    int fd;
    bool encrypted; /* it starts with a TLS handshake */
    socklen_t length;
    struct sockaddr_in6 address;
};

static struct {
    accept_callback *accepted;
    void (*serve)(void);
    struct evconnlistener *listener;
    struct event *timer;
    TAILQ_HEAD(queue, pending) silent;
    struct queue users, nodes, others;
    int64_t count;
} queues;

/* ALPN names the protocol in a TLS handshake's first message. A client gains only a place in
 * another queue by lying. */
static struct queue *choose_queue(struct pending *pending)
{
    char start[4 * KB];
    ssize_t length = recv(pending->fd, start, sizeof start, MSG_PEEK);
    if (length <= 0)
        return length < 0 && errno == EAGAIN ? &queues.silent : &queues.others;
    pending->encrypted = start[0] == TLS_HANDSHAKE;
    if (!pending->encrypted)
        return start[0] == 'G' ? &queues.users : &queues.others;
    if (memmem(start, (size_t)length, LINK_PROTOCOL, strlen(LINK_PROTOCOL)))
        return &queues.nodes;
    return memmem(start, (size_t)length, ALPN_HTTP, strlen(ALPN_HTTP)) ? &queues.users
                                                                       : &queues.others;
}

static void dequeue(struct queue *queue, struct pending *pending, bool to_server)
{
    TAILQ_REMOVE(queue, pending, link);
    queues.count--;
    if (pending->first_bytes)
        event_free(pending->first_bytes);
    /* A client that is about to time out is not worth a handshake. */
    int64_t deadline = queue == &queues.nodes ? LINK_SETUP_DEADLINE : HUB_DEADLINE;
    bool stale = (queue == &queues.nodes || queue == &queues.others) &&
                 socket_age(pending->fd) > deadline * 4 / 5;

    if (!to_server || stale)
        close(pending->fd);
    else if (queue == &queues.nodes)
        link_server_accept(pending->fd);
    else
        queues.accepted(pending->fd, pending->encrypted, (struct sockaddr *)&pending->address,
                        pending->length);
    free(pending);
}

static void take_from(struct queue *queue, int64_t most, bool to_server)
{
    for (struct pending *pending = TAILQ_FIRST(queue), *next; pending && most-- > 0;
         pending = next) {
        next = TAILQ_NEXT(pending, link);
        dequeue(queue, pending, to_server);
    }
}

static void on_first_bytes(evutil_socket_t fd, short what, void *context)
{
    struct pending *pending = context;
    struct queue *queue = choose_queue(pending);
    (void)fd, (void)what;
    if (queue == &queues.silent) {
        dequeue(queue, pending, false);
    } else {
        TAILQ_REMOVE(&queues.silent, pending, link);
        TAILQ_INSERT_TAIL(queue, pending, link);
        pending->joined = clock_steady();
    }
    timer_hasten(queues.timer, 0);
}

/* One batch is always accepted; idle connections are evicted for it. */
static bool is_full(void)
{
    return queues.count >= max64(connections_room(), BATCH);
}

static void on_accept(struct evconnlistener *listener, evutil_socket_t fd, struct sockaddr *address,
                      int length, void *context)
{
    (void)context;
    struct pending *pending = xcalloc(1, sizeof *pending);
    *pending = (struct pending){.joined = clock_steady(),
                                .fd = fd,
                                .length = (socklen_t)min64(length, sizeof pending->address)};
    memcpy(&pending->address, address, pending->length);
    struct queue *queue = choose_queue(pending);
    TAILQ_INSERT_TAIL(queue, pending, link);
    queues.count++;
    if (queue == &queues.silent) {
        pending->first_bytes =
            xalloc(event_new(hub_service.base, fd, EV_READ, on_first_bytes, pending));
        timer_set(pending->first_bytes, IDLE_SECONDS * SECOND);
    }
    timer_hasten(queues.timer, 0);
    if (is_full())
        evconnlistener_disable(listener);
}

/* After an error such as EMFILE the socket stays readable, so retry after a delay. */
static void on_error(struct evconnlistener *listener, void *context)
{
    (void)context;
    evconnlistener_disable(listener);
    timer_hasten(queues.timer, ERROR_DELAY);
}

static void on_timer(void)
{
    /* Handshakes that stall must not fill the queue. A link is evicted until it has logged in. */
    take_from(&queues.nodes, is_full() ? BATCH : min64(BATCH, link_server_room()), true);
    take_from(&queues.others, BATCH, true);
    take_from(&queues.users, BATCH, true);
    /* Silent connections must not fill the queue. The server evicts them when they idle. */
    take_from(&queues.silent, is_full() ? BATCH : 0, true);
    queues.serve();
    if (!TAILQ_EMPTY(&queues.users) || !TAILQ_EMPTY(&queues.others))
        timer_set(queues.timer, 0);
    else if (is_full() || !TAILQ_EMPTY(&queues.nodes))
        timer_set(queues.timer, link_server_room() > 0 ? 0 : LINK_ROOM_POLL);
    if (!is_full())
        evconnlistener_enable(queues.listener);
}

int64_t accept_queue_delay(void)
{
    const struct pending *first = TAILQ_FIRST(&queues.nodes);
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
            ? evconnlistener_new(hub_service.base, on_accept, NULL,
                                 LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, MAX_HOSTS, fd)
            : NULL;
    if (!listener)
        close_pointer(&fd);
    return listener;
}

int accept_queue_open(uint16_t port, accept_callback *accepted, void (*serve)(void))
{
    struct sockaddr_in6 dual_stack = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    struct sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_port = htons(port)};
    TAILQ_INIT(&queues.silent);
    TAILQ_INIT(&queues.users);
    TAILQ_INIT(&queues.nodes);
    TAILQ_INIT(&queues.others);
    queues.listener = listen_at(&dual_stack, sizeof dual_stack);
    if (!queues.listener) /* many clusters boot without IPv6 */
        queues.listener = listen_at(&ipv4, sizeof ipv4);
    if (!queues.listener)
        return -errno;
    evconnlistener_set_error_cb(queues.listener, on_error);
    queues.accepted = accepted;
    queues.serve = serve;
    queues.timer = hub_timer(on_timer);
    return 0;
}

void accept_queue_close(void)
{
    evconnlistener_free(queues.listener);
    event_free(queues.timer);
    take_from(&queues.silent, INT64_MAX, false);
    take_from(&queues.users, INT64_MAX, false);
    take_from(&queues.nodes, INT64_MAX, false);
    take_from(&queues.others, INT64_MAX, false);
}
