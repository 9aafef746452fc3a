/* The local socket. The kernel says who is at the other end, and only root, which slurmstepd is,
 * is heard: nothing that a message claims can change that. */
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "node.h"

static void drop(struct live_step *step)
{
    LIST_REMOVE(step, link);
    step_gone(step);
    bufferevent_free(step->connection);
    free(step);
}

static void on_read(struct bufferevent *connection, void *context)
{
    struct live_step *step = context;
    struct evbuffer *input = bufferevent_get_input(connection);
    struct message message;
    int size;
    while ((size = message_parse((const char *)evbuffer_pullup(input, -1),
                                 evbuffer_get_length(input), MAX_LOCAL_MESSAGE_BYTES, &message)) >
           0) {
        int error = step_hear(step, &message);
        evbuffer_drain(input, (size_t)size);
        if (error) {
            size = error;
            break;
        }
    }
    if (size < 0) {
        log_info("dropped a connection on the local socket: %s", strerror(-size));
        drop(step);
    }
}

/* A step that has gone cannot be answered, but what it sent must still be read to the end. */
static void on_event(struct bufferevent *connection, short what, void *context)
{
    (void)connection;
    if (what & BEV_EVENT_READING)
        drop(context);
}

static void on_accept(struct evconnlistener *listener, evutil_socket_t fd, struct sockaddr *address,
                      int length, void *context)
{
    (void)listener, (void)address, (void)length;
    struct daemon *daemon = context;
    struct ucred peer;
    socklen_t size = sizeof peer;
    bool is_root = getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == 0;
    struct live_step *step = is_root ? calloc(1, sizeof *step) : NULL;
    if (step)
        step->connection = bufferevent_socket_new(daemon->service.base, fd, BEV_OPT_CLOSE_ON_FREE);
    if (!step || !step->connection) {
        free(step);
        close(fd);
        return;
    }
    step->daemon = daemon;
    step->stepd = peer.pid;
    LIST_INSERT_HEAD(&daemon->steps, step, link);
    bufferevent_setcb(step->connection, on_read, NULL, on_event, step);
    bufferevent_enable(step->connection, EV_READ);
}

void listener_send(struct live_step *step, enum message_type type, const struct buf *fields)
{
    auto_buf struct buf message = {0};
    message_write(&message, type, fields);
    if (!message.failed &&
        evbuffer_get_length(bufferevent_get_output(step->connection)) < MAX_LOCAL_MESSAGE_BYTES)
        bufferevent_write(step->connection, message.data, message.length);
}

int listener_open(struct daemon *daemon)
{
    const char *path = daemon->service.config.socket;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    auto_free char *folder = strndup(path, (size_t)(text_basename(path) - path));
    errno = ENAMETOOLONG;
    if (folder && strlen(path) < sizeof address.sun_path) {
        memcpy(address.sun_path, path, strlen(path));
        mkdir(folder, 0755);
        unlink(path);
        mode_t before = umask(0077);
        daemon->listener = evconnlistener_new_bind(
            daemon->service.base, on_accept, daemon, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC,
            SOMAXCONN, (struct sockaddr *)&address, sizeof address);
        umask(before);
    }
    if (daemon->listener)
        return 0;
    log_error("cannot listen on %s: %s", path, strerror(errno));
    return -EIO;
}

void listener_close(struct daemon *daemon)
{
    evconnlistener_free(daemon->listener);
    while (!LIST_EMPTY(&daemon->steps)) {
        struct live_step *step = LIST_FIRST(&daemon->steps);
        step->opened = false; /* it runs on, and will tell the next daemon so */
        drop(step);
    }
}
