#include "node/sockets/user_socket.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "node/context/context.h"
#include "node/hub_client/uplink.h"
#include "node/placement/placement.h"
#include "node/ranks/rank_poll.h"
#include "node/steps/launch.h"
#include "node/steps/rank_exits.h"

#define TIME_SLICE 5 /* after which the daemon's other work comes first */

static struct event *readable;
static timer_t read_timeout;

static struct live_step *find_oldest_step(uid_t uid, int64_t job)
{
    struct live_step *oldest = NULL;
    steps_each (step)
        if (step->report.step.uid == uid && step->report.step.job == job)
            oldest = step;
    return oldest;
}

/* Open MPI's mpirun starts the ranks of its own node itself. They are reported as a step that has
 * already ended. Their environment is final, so the launch check's suspicions count as confirmed.
 */
static void on_launch(struct live_step *parent, const struct message *message)
{
    const struct step *job = &parent->report.step;
    if (!launch_rate_limit_allows(parent, message->length))
        return;
    placement_expect_ranks(parent);
    struct live_step step = {.report = {.external = true, .ended = clock_wall()}};
    step.report.step = (struct step){.job = job->job,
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
    if (step.report.step.id < 0 || !step_has_ranks(&step.report.step))
        return;
    text_replace(&step.report.step.partition, job->partition);
    launch_open_step(&step);
    launch_judge(&step, message, &step.report.findings);
    launch_confirm(&step, message, &step.report.findings);
    step_send_report(&step);
    uplink_flush(step.report.findings.count);
    launch_close_step(&step);
    step_report_free(&step.report);
}

/* Only a step's first reason is kept, so that a job cannot cause a report for each datagram. */
static void on_unwatched(struct live_step *step, int64_t reason)
{
    if (!step || step->report.unwatched || reason <= UNWATCHED_NONE ||
        reason >= UNWATCHED_REASONS ||
        (reason == UNWATCHED_CONTAINER && step->tracker_in_container))
        return;
    step->report.unwatched = reason;
    step_changed(step);
}

/* A runtime cannot tell whether the image will load the tracker, so it reports that none has. */
static void on_in_container(struct live_step *step)
{
    if (!step)
        return;
    step->tracker_in_container = true;
    if (step->report.unwatched == UNWATCHED_CONTAINER) {
        step->report.unwatched = UNWATCHED_NONE;
        step_changed(step);
    }
}

static void on_read_timeout(int signal)
{
    (void)signal;
}

/* The kernel closes the descriptors that a sender has attached, in the reader's time. Closing a
 * socket waits for as long as its SO_LINGER says, or until a signal comes. */
static ssize_t receive(struct msghdr *datagram)
{
    const struct timespec slice = {.tv_nsec = TIME_SLICE * 1000000L};
    timer_settime(read_timeout, 0, &(struct itimerspec){slice, slice}, NULL);
    ssize_t length = recvmsg(event_get_fd(readable), datagram, MSG_DONTWAIT);
    timer_settime(read_timeout, 0, &(struct itimerspec){0}, NULL);
    return length;
}

/* False if no datagram was waiting. */
static bool read_one(void)
{
    static char packet[MAX_LAUNCH_RESULT_BYTES + KB];
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof(struct ucred))];
    } control;
    struct iovec body = {packet, sizeof packet};
    struct msghdr datagram = {.msg_iov = &body,
                              .msg_iovlen = 1,
                              .msg_control = &control,
                              .msg_controllen = sizeof control};
    ssize_t length = receive(&datagram);
    struct cmsghdr *header = length < 0 ? NULL : CMSG_FIRSTHDR(&datagram);
    struct message message;
    struct ucred sender;
    if (!header || header->cmsg_type != SCM_CREDENTIALS ||
        message_parse(packet, (size_t)length, sizeof packet, &message) <= 0)
        return length >= 0;
    memcpy(&sender, CMSG_DATA(header), sizeof sender);
    if (message.type == MESSAGE_USER_PAGE)
        rank_poll_add_page(sender.pid, (int)message_number(&message, "fd", -1));
    if (message.type == MESSAGE_USER_UNWATCHED)
        on_unwatched(steps_find_by_process(sender.pid), message_number(&message, "reason", 0));
    if (message.type == MESSAGE_USER_IN_CONTAINER)
        on_in_container(steps_find_by_process(sender.pid));
    if (message.type == MESSAGE_USER_PYTORCH || message.type == MESSAGE_USER_EXCEPTION)
        rank_exits_handle_message(sender.pid, sender.uid, &message);
    struct live_step *parent = find_oldest_step(sender.uid, message_number(&message, "job", 0));
    if (parent && message.type == MESSAGE_USER_LAUNCH)
        on_launch(parent, &message);
    return true;
}

void user_socket_read(void)
{
    for (int64_t end = clock_steady() + TIME_SLICE; read_one() && clock_steady() < end;)
        continue;
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what, (void)context;
    user_socket_read();
}

int user_socket_open(void)
{
    struct sockaddr_un address;
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), on = 1;
    socket_address(&address, node_config()->socket, USER_SOCKET_SUFFIX);
    unlink(address.sun_path);
    struct sigevent expiry = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGURG};
    sigaction(SIGURG, &(struct sigaction){.sa_handler = on_read_timeout, .sa_flags = SA_RESTART},
              NULL);
    readable = xalloc(event_new(node_service()->base, fd, EV_READ | EV_PERSIST, on_readable, NULL));
    if (fd >= 0 && timer_create(CLOCK_MONOTONIC, &expiry, &read_timeout) == 0 &&
        setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &on, sizeof on) == 0 &&
        bind(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
        chmod(address.sun_path, 0666) == 0 && event_add(readable, NULL) == 0)
        return 0;
    log_error("cannot listen on %s: %s", address.sun_path, strerror(errno));
    close_pointer(&fd);
    return -EIO;
}

void user_socket_close(void)
{
    close(event_get_fd(readable));
    event_free(readable);
    timer_delete(read_timeout);
}
