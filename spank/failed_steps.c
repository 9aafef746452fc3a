/* The signal is a datagram that stays queued on an abstract socket. */
#include "failed_steps.h"

#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/io.h"

static int listener = -1;

static struct sockaddr_un address_of(int64_t job)
{
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "rollcall-job-%lld",
             (long long)job);
    return address;
}

void failed_steps_listen(int64_t job)
{
    struct sockaddr_un address = address_of(job);
    listener = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (listener >= 0 && bind(listener, (struct sockaddr *)&address, sizeof address) < 0)
        close_pointer(&listener);
}

void failed_steps_signal(int64_t job)
{
    struct sockaddr_un address = address_of(job);
    auto_close int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd >= 0)
        sendto(fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL, (struct sockaddr *)&address, sizeof address);
}

/* Polled and not read: a datagram could carry descriptors. */
bool failed_steps_any(void)
{
    return listener >= 0 && poll(&(struct pollfd){listener, POLLIN, 0}, 1, 0) > 0;
}
