/* The signal is a datagram that stays queued on an abstract socket. */
#include "failed_steps.h"

#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/io.h"

static int listeners[] = {[SRUN_FAILED] = -1, [SRUN_CRASHED] = -1};
static bool may_miss_failure; /* any user of the node can take the socket's name first */

static struct sockaddr_un address_of(int64_t job, enum srun_end end)
{
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "rollcall-job-%lld%s",
             (long long)job, end == SRUN_CRASHED ? "-crash" : "");
    return address;
}

void failed_steps_listen(int64_t job, enum srun_end end)
{
    struct sockaddr_un address = address_of(job, end);
    int *fd = &listeners[end];
    *fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (*fd >= 0 && bind(*fd, (struct sockaddr *)&address, sizeof address) < 0)
        close_pointer(fd);
    may_miss_failure |= *fd < 0 && end == SRUN_FAILED;
}

static void send_signal(int64_t job, enum srun_end end)
{
    struct sockaddr_un address = address_of(job, end);
    auto_close int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd >= 0)
        sendto(fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL, (struct sockaddr *)&address, sizeof address);
}

/* srun gives a task's signal as a shell does. */
void failed_steps_signal(int64_t job, int exit_code)
{
    send_signal(job, SRUN_FAILED);
    if (exit_code > 128)
        send_signal(job, SRUN_CRASHED);
}

/* Polled and not read: a datagram could carry descriptors. */
bool failed_steps_any(enum srun_end end)
{
    if (end == SRUN_FAILED && may_miss_failure)
        return true;
    return listeners[end] >= 0 && poll(&(struct pollfd){listeners[end], POLLIN, 0}, 1, 0) > 0;
}
