#include "hub/http/connections.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/queue.h>

#define SPARE_CONNECTIONS 2048 /* beyond two for each client */
#define SPARE_KEPT_ALIVE 512   /* beyond one for each client */

struct connection {
    TAILQ_ENTRY(connection) link;
    int fd;
    bool idle, evicted, used;
};

/* The longest idle comes first. */
static TAILQ_HEAD(, connection) idle_list = TAILQ_HEAD_INITIALIZER(idle_list);
static int64_t open_count, new_count, max_count, clients;

void connections_set_limit(int64_t limit)
{
    max_count = limit;
}

void connections_set_clients(int64_t count)
{
    clients = count;
}

int64_t connections_room(void)
{
    return min64(max_count, 2 * clients + SPARE_CONNECTIONS) - open_count;
}

bool connections_are_many(void)
{
    return open_count > min64(max_count * 3 / 4, clients + SPARE_KEPT_ALIVE);
}

bool connections_any_new(void)
{
    return new_count;
}

void connection_set_idle(struct connection *connection, bool idle)
{
    if (connection->idle)
        TAILQ_REMOVE(&idle_list, connection, link);
    connection->idle = idle && !connection->evicted;
    if (connection->idle)
        TAILQ_INSERT_TAIL(&idle_list, connection, link);
}

struct connection *connection_open(int fd)
{
    struct connection *connection = xcalloc(1, sizeof *connection),
                      *oldest = TAILQ_FIRST(&idle_list);
    open_count++;
    new_count++;
    if (connections_room() < 0 && oldest) {
        shutdown(oldest->fd, SHUT_RDWR);
        oldest->evicted = true;
        open_count--;
        connection_set_idle(oldest, false);
    }
    connection->fd = fd;
    connection_set_idle(connection, true);
    return connection;
}

void connection_note_request(struct connection *connection)
{
    new_count -= !connection->used;
    connection->used = true;
}

void connection_close(struct connection *connection)
{
    new_count -= !connection->used;
    open_count -= !connection->evicted;
    connection_set_idle(connection, false);
    free(connection);
}

int64_t socket_age(int fd)
{
    struct tcp_info info = {0};
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return info.tcpi_last_data_recv;
}
