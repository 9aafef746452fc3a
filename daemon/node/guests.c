/* The socket that anyone may write to. It takes datagrams, so a user can tie up nothing, and the
 * kernel names each sender. A sender is heard only about a job of their own that runs here. */
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/clock.h"
#include "node.h"

#define TURN 5 /* after which the daemon's other work comes first */
/* A job may report this many launches at once, and then one for each interval. A large one counts
 * as several, or a job could push others' events out of the spool. */
#define LAUNCH_BURST 64
#define LAUNCH_INTERVAL (SECOND / 4)
#define LAUNCH_BYTES (8 * KB)

static struct live_step *find_host(struct daemon *daemon, uid_t uid, int64_t job)
{
    struct live_step *step, *oldest = NULL;
    LIST_FOREACH (step, &daemon->steps, link)
        if (step->opened && step->report.step.uid == uid && step->report.step.job == job)
            oldest = step;
    return oldest;
}

/* Open MPI's mpirun starts the ranks of its own node itself. Their environment is final, so what
 * the check suspects of them holds. */
static void hear_launch(struct live_step *host, const struct message *message)
{
    int64_t now = clock_steady();
    const struct step *job = &host->report.step;
    if (host->guests_at > now + LAUNCH_BURST * LAUNCH_INTERVAL)
        return;
    seats_expect(host);
    host->guests_at = max64(host->guests_at, now) +
                      LAUNCH_INTERVAL * (1 + (int64_t)message->length / LAUNCH_BYTES);
    struct live_step guest = {.daemon = host->daemon,
                              .report = {.guest = true, .ended = clock_wall()}};
    guest.report.step = (struct step){.job = job->job,
                                      .restart = job->restart,
                                      .uid = job->uid,
                                      .submitted = job->submitted,
                                      .array_job = job->array_job,
                                      .array_task = job->array_task,
                                      .id = message_number(message, "id", -1),
                                      .node_index = MAX_HOSTS,
                                      .node_count = message_number(message, "node_count", 1),
                                      .task_count = message_number(message, "task_count", 1),
                                      .strict = job->strict,
                                      .unheard = true,
                                      .started = clock_wall()};
    text_replace(&guest.report.step.partition, job->partition);
    if (guest.report.step.id >= 0 && step_has_ranks(&guest.report.step)) {
        launch_prepare(&guest);
        launch_judge(&guest, message, &guest.report.findings);
        launch_confirm(&guest, message, &guest.report.findings);
        step_send_report(&guest);
        uplink_flush(host->daemon, guest.report.findings.count);
    }
    step_gone(&guest);
}

/* Only a step's first reason is kept, so that a job cannot cause a report for each datagram. */
static void hear_unwatched(struct live_step *step, int64_t reason)
{
    if (!step || step->report.unwatched || reason <= UNWATCHED_NONE || reason >= UNWATCHED_REASONS)
        return;
    step->report.unwatched = reason;
    step_changed(step);
}

static void on_alarm(int signal)
{
    (void)signal;
}

/* The kernel closes the descriptors that a sender has attached, in the reader's time. Closing a
 * socket waits for as long as its SO_LINGER says, or until a signal comes. */
static ssize_t receive(const struct daemon *daemon, int fd, struct msghdr *letter)
{
    const struct timespec turn = {.tv_nsec = TURN * 1000000L};
    timer_settime(daemon->guest_alarm, 0, &(struct itimerspec){turn, turn}, NULL);
    ssize_t length = recvmsg(fd, letter, MSG_DONTWAIT);
    timer_settime(daemon->guest_alarm, 0, &(struct itimerspec){0}, NULL);
    return length;
}

static bool read_one(struct daemon *daemon, int fd)
{
    static char packet[MAX_LAUNCH_RESULT_BYTES + KB];
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof(struct ucred))];
    } control;
    struct iovec body = {packet, sizeof packet};
    struct msghdr letter = {.msg_iov = &body,
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = sizeof control};
    ssize_t length = receive(daemon, fd, &letter);
    struct cmsghdr *header = length < 0 ? NULL : CMSG_FIRSTHDR(&letter);
    struct message message;
    struct ucred sender;
    if (!header || header->cmsg_type != SCM_CREDENTIALS ||
        message_parse(packet, (size_t)length, sizeof packet, &message) <= 0)
        return length >= 0;
    memcpy(&sender, CMSG_DATA(header), sizeof sender);
    if (message.type == MESSAGE_GUEST_PAGE)
        ranks_greet(daemon, sender.pid, (int)message_number(&message, "fd", -1));
    if (message.type == MESSAGE_GUEST_UNWATCHED)
        hear_unwatched(steps_above(daemon, sender.pid), message_number(&message, "reason", 0));
    struct live_step *host = find_host(daemon, sender.uid, message_number(&message, "job", 0));
    if (host && message.type == MESSAGE_GUEST_LAUNCH)
        hear_launch(host, &message);
    return true;
}

static void on_readable(evutil_socket_t fd, short what, void *daemon)
{
    (void)what;
    for (int64_t end = clock_steady() + TURN; read_one(daemon, fd) && clock_steady() < end;)
        continue;
}

int guests_open(struct daemon *daemon)
{
    struct sockaddr_un address;
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), on = 1;
    socket_address(&address, daemon->service.config.socket, GUEST_SUFFIX);
    unlink(address.sun_path);
    struct sigevent ring = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGURG};
    sigaction(SIGURG, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_RESTART}, NULL);
    if (fd >= 0 && timer_create(CLOCK_MONOTONIC, &ring, &daemon->guest_alarm) == 0 &&
        setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &on, sizeof on) == 0 &&
        bind(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
        chmod(address.sun_path, 0666) == 0)
        daemon->guests =
            event_new(daemon->service.base, fd, EV_READ | EV_PERSIST, on_readable, daemon);
    if (daemon->guests && event_add(daemon->guests, NULL) == 0)
        return 0;
    log_error("cannot listen on %s: %s", address.sun_path, strerror(errno));
    close_pointer(&fd);
    return -EIO;
}

void guests_close(struct daemon *daemon)
{
    close(event_get_fd(daemon->guests));
    event_free(daemon->guests);
    timer_delete(daemon->guest_alarm);
}
