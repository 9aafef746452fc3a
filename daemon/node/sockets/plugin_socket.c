#include "node/sockets/plugin_socket.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/alloc.h"
#include "node/context/context.h"
#include "node/sockets/step_events.h"

struct client {
    LIST_ENTRY(client) link;
    struct bufferevent *connection;
    pid_t pid;
    struct live_step *step; /* NULL until it has opened one */
    bool waits_for_checks;  /* it is `rollcall gate` */
};

static struct evconnlistener *listener;
static LIST_HEAD(, client) clients;

static void drop(struct client *client, bool step_ended)
{
    LIST_REMOVE(client, link);
    if (client->step)
        step_close(client->step, step_ended);
    bufferevent_free(client->connection);
    free(client);
}

/* False if the message is out of sequence or invalid. */
static bool handle_message(struct client *client, const struct message *message)
{
    if (message->type == MESSAGE_STEP_OPEN) {
        if (client->step)
            return false;
        client->step = step_open(client->connection, client->pid, message);
    } else if (client->step) {
        step_handle_message(client->step, message);
    } else if (message->type == MESSAGE_CHECK) {
        client->waits_for_checks = true;
        monitor_check_now(0);
        return true;
    }
    return client->step != NULL;
}

static void on_read(struct bufferevent *connection, void *client)
{
    struct evbuffer *input = bufferevent_get_input(connection);
    struct message message;
    int size;
    do {
        size = message_parse((const char *)evbuffer_pullup(input, -1), evbuffer_get_length(input),
                             MAX_LOCAL_MESSAGE_BYTES, &message);
        if (size > 0 && !handle_message(client, &message))
            size = -EBADMSG;
        evbuffer_drain(input, (size_t)max64(size, 0));
    } while (size > 0);
    if (size < 0) {
        log_warning("dropped a connection on the local socket: %s", strerror(-size));
        drop(client, true);
    }
}

/* A write error is ignored, since what the peer sent before it left must still be read. */
static void on_event(struct bufferevent *connection, short what, void *client)
{
    (void)connection;
    if (what & BEV_EVENT_READING)
        drop(client, true);
}

static void on_accept(struct evconnlistener *source, evutil_socket_t fd, struct sockaddr *address,
                      int length, void *context)
{
    (void)source, (void)address, (void)length, (void)context;
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 || peer.uid != 0) {
        close(fd);
        return;
    }
    struct client *client = xcalloc(1, sizeof *client);
    client->connection =
        xalloc(bufferevent_socket_new(node_service()->base, fd, BEV_OPT_CLOSE_ON_FREE));
    client->pid = peer.pid;
    LIST_INSERT_HEAD(&clients, client, link);
    bufferevent_setcb(client->connection, on_read, NULL, on_event, client);
    bufferevent_enable(client->connection, EV_READ);
}

void plugin_socket_answer_gates(struct health_summary health)
{
    auto_buf struct buf fields = {0};
    struct client *client;
    fields_put_number(&fields, "fail", health.faulty);
    fields_put_number(&fields, "training", health.training);
    fields_put(&fields, "node", node_name());
    LIST_FOREACH (client, &clients, link) {
        if (client->waits_for_checks)
            connection_send(client->connection, MESSAGE_VERDICT, &fields);
        client->waits_for_checks = false;
    }
}

int plugin_socket_open(void)
{
    const char *path = node_config()->socket;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    auto_free char *folder = text_format("%.*s", (int)(text_basename(path) - path), path);
    listener = NULL;
    errno = ENAMETOOLONG;
    if (strlen(path) < sizeof address.sun_path) {
        memcpy(address.sun_path, path, strlen(path));
        mkdir(folder, 0755);
        unlink(path);
        mode_t before = umask(0077);
        listener = evconnlistener_new_bind(node_service()->base, on_accept, NULL,
                                           LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, SOMAXCONN,
                                           (struct sockaddr *)&address, sizeof address);
        umask(before);
    }
    if (listener)
        return 0;
    log_error("cannot listen on %s: %s", path, strerror(errno));
    return -EIO;
}

void plugin_socket_close(void)
{
    evconnlistener_free(listener);
    for (struct client *client = LIST_FIRST(&clients), *next; client; client = next) {
        next = LIST_NEXT(client, link);
        drop(client, false);
    }
}
