#include "lib/systemd.h"

#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"

#define PINGS_PER_PERIOD 4

static struct sockaddr_un address = {.sun_family = AF_UNIX};
static size_t name_length;
static struct event *watchdog;

static void notify(const char *state)
{
    if (!name_length)
        return;
    auto_close int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    /* At boot systemd's queue can be full for a moment, and a lost READY fails the start. */
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = 5}, sizeof(struct timeval));
    sendto(fd, state, strlen(state), MSG_NOSIGNAL, (struct sockaddr *)&address,
           (socklen_t)(offsetof(struct sockaddr_un, sun_path) + name_length));
}

static void ping_watchdog(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what, (void)context;
    notify("WATCHDOG=1");
}

static int64_t take_number(const char *variable, int64_t otherwise)
{
    text_parse_number(getenv(variable), &otherwise);
    unsetenv(variable);
    return otherwise;
}

void systemd_open(struct event_base *base)
{
    const char *name = getenv("NOTIFY_SOCKET");
    if (name && (*name == '/' || *name == '@') && strlen(name) < sizeof address.sun_path) {
        name_length = strlen(name);
        memcpy(address.sun_path, name, name_length);
        if (*name == '@') /* abstract */
            address.sun_path[0] = '\0';
    }
    unsetenv("NOTIFY_SOCKET");

    int64_t microseconds = take_number("WATCHDOG_USEC", 0) / PINGS_PER_PERIOD;
    if (take_number("WATCHDOG_PID", getpid()) != getpid() || microseconds <= 0 || !name_length)
        return;
    watchdog = xalloc(event_new(base, -1, EV_PERSIST, ping_watchdog, NULL));
    event_add(watchdog, &(struct timeval){microseconds / 1000000, microseconds % 1000000});
}

void systemd_ready(const char *status)
{
    char line[512];
    text_set(line, status);
    auto_free char *state = text_format("READY=1\nSTATUS=%s", line);
    notify(state);
}

void systemd_reloading(void)
{
    notify("RELOADING=1");
}

void systemd_close(void)
{
    notify("STOPPING=1");
    if (watchdog)
        event_free(watchdog);
    watchdog = NULL;
}
