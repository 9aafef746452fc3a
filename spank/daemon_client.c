#include "daemon_client.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/io.h"
#include "launch_confirm.h"
#include "plugin.h"
#include "user_output.h"

#define RECONNECT_INTERVAL (1 * SECOND)
#define SLACK (SECOND / 5)

static struct {
    pthread_t thread;
    struct sockaddr_un address;
    int wake, done;      /* eventfds: to the thread, and from it */
    int task_end, first; /* a socket pair: the first task's end, and ours */
    bool strict;

    pthread_mutex_t
        lock; /* of those up to the blank line; never held across anything that blocks */
    struct buf journal;
    bool any_failed, tasks_over, closed, has_suspects;
    int failed_status;
    pid_t first_task;
    struct buf checked_again; /* not changed once any_failed is set */

    /* The thread's own. */
    int daemon;
    size_t sent;
    struct buf received;
    int64_t connect_at;
    struct voice voice;
} relay = {.lock = PTHREAD_MUTEX_INITIALIZER, .daemon = -1};

static void note(enum message_type type, const struct buf *fields)
{
    pthread_mutex_lock(&relay.lock);
    message_write(&relay.journal, type, fields);
    pthread_mutex_unlock(&relay.lock);
}

static void disconnect(void)
{
    close_pointer(&relay.daemon);
    buf_free(&relay.received);
    relay.sent = 0;
    relay.connect_at = clock_steady() + RECONNECT_INTERVAL;
    voice_lost_daemon(&relay.voice);
}

static void connect_daemon(void)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    relay.daemon = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (relay.daemon < 0 ||
        connect(relay.daemon, (struct sockaddr *)&relay.address, sizeof relay.address) < 0 ||
        getsockopt(relay.daemon, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 || peer.uid != 0)
        disconnect();
    else
        voice_found_daemon(&relay.voice);
}

/* True while some is left. */
static bool send_journal(void)
{
    pthread_mutex_lock(&relay.lock);
    size_t left = relay.daemon < 0 || relay.journal.failed ? 0 : relay.journal.length - relay.sent;
    ssize_t sent =
        left ? send(relay.daemon, relay.journal.data + relay.sent, left, MSG_NOSIGNAL) : 0;
    bool broken = sent < 0 && errno != EAGAIN && errno != EINTR;
    pthread_mutex_unlock(&relay.lock);
    if (broken) {
        disconnect();
        return false;
    }
    relay.sent += (size_t)max64(sent, 0);
    return sent < (ssize_t)left;
}

static void read_daemon(void)
{
    char chunk[16384];
    ssize_t length = recv(relay.daemon, chunk, sizeof chunk, 0);
    if (length < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    struct message message;
    int size = -1;
    if (length > 0) {
        buf_add(&relay.received, chunk, (size_t)length);
        while ((size = message_parse(relay.received.data, relay.received.length,
                                     MAX_LOCAL_MESSAGE_BYTES, &message)) > 0) {
            voice_hear(&relay.voice, &message, clock_steady());
            buf_consume(&relay.received, (size_t)size);
        }
    }
    if (size < 0)
        disconnect();
}

/* These bytes come from a process of the user's. */
static void read_first_task(void)
{
    ssize_t length =
        relay.voice.launched ? -1 : recv(relay.first, NULL, 0, MSG_DONTWAIT | MSG_PEEK | MSG_TRUNC);
    auto_free char *packet = length > 0 ? malloc((size_t)length) : NULL;
    struct message message = {MESSAGE_LAUNCH, NULL, 0};
    if (length < 0)
        return;
    if (packet && recv(relay.first, packet, (size_t)length, MSG_DONTWAIT) == length)
        message_parse(packet, (size_t)length, MAX_LAUNCH_RESULT_BYTES, &message);
    voice_launched(&relay.voice, &message, clock_steady());
    pthread_mutex_lock(&relay.lock);
    relay.has_suspects = !relay.voice.checked || relay.voice.suspicions.count || relay.voice.doomed;
    pthread_mutex_unlock(&relay.lock);
}

static void release_first_task(bool may_run)
{
    send(relay.first, may_run ? "y" : "n", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void *run(void *unused)
{
    (void)unused;
    for (bool silent = false;;) {
        pthread_mutex_lock(&relay.lock);
        bool any_failed = relay.any_failed, tasks_over = relay.tasks_over, closed = relay.closed;
        int status = relay.failed_status;
        relay.voice.first_task = relay.first_task;
        pthread_mutex_unlock(&relay.lock);

        /* The daemon goes by who connects, and slurmstepd takes on the user's id now and then. */
        if (relay.daemon < 0 && geteuid() == 0 && (closed || clock_steady() >= relay.connect_at))
            connect_daemon();
        read_first_task();
        if (any_failed)
            voice_task_failed(&relay.voice, status,
                              &(struct message){MESSAGE_LAUNCH, relay.checked_again.data,
                                                relay.checked_again.length},
                              tasks_over, clock_steady());
        int64_t due = voice_tick(&relay.voice, clock_steady(), tasks_over);
        bool unsent = send_journal();
        if (relay.voice.hushed && !silent) {
            silent = true;
            eventfd_write(relay.done, 1);
        }
        if (closed)
            return NULL;

        if (relay.daemon < 0)
            due = min64(due, max64(relay.connect_at, clock_steady() + SLACK));
        struct pollfd watch[] = {{relay.wake, POLLIN, 0},
                                 {relay.voice.launched ? -1 : relay.first, POLLIN, 0},
                                 {relay.daemon, (short)(unsent ? POLLIN | POLLOUT : POLLIN), 0}};
        eventfd_t count;
        if (poll(watch, COUNT(watch), due == NEVER ? -1 : (int)max64(due - clock_steady(), 0)) <= 0)
            continue;
        if (watch[0].revents)
            eventfd_read(relay.wake, &count);
        if (watch[2].revents & ~POLLOUT)
            read_daemon();
    }
}

int relay_start(const struct step *step, char *const *env, const char *socket_path,
                const struct buf *fields)
{
    int pair[2];
    socket_address(&relay.address, socket_path, "");
    relay.wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    relay.done = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (relay.wake < 0 || relay.done < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    relay.first = pair[0];
    relay.task_end = pair[1];
    relay.strict = step->strict && step_has_ranks(step);
    relay.voice = (struct voice){.step = step,
                                 .send = note,
                                 .release = release_first_task,
                                 .has_task_prolog = doubt_has_task_prolog(env)};

    note(MESSAGE_STEP_OPEN, fields);
    connect_daemon();
    send_journal();

    int error = thread_start(&relay.thread, run);
    if (error)
        close_pointer(&relay.daemon);
    return error;
}

void relay_task_started(const struct buf *fields, pid_t pid, bool last)
{
    pthread_mutex_lock(&relay.lock);
    message_write(&relay.journal, MESSAGE_TASK_START, fields);
    relay.first_task = relay.first_task ? relay.first_task : pid;
    pthread_mutex_unlock(&relay.lock);
    if (last)
        eventfd_write(relay.wake, 1);
}

bool relay_lacks_suspects(void)
{
    pthread_mutex_lock(&relay.lock);
    bool lacks = !relay.has_suspects;
    pthread_mutex_unlock(&relay.lock);
    return lacks;
}

void relay_task_ended(const struct buf *fields, int status, const struct buf *checked_again,
                      bool last)
{
    pthread_mutex_lock(&relay.lock);
    message_write(&relay.journal, MESSAGE_TASK_END, fields);
    if (status && !relay.any_failed) {
        relay.failed_status = status;
        buf_add(&relay.checked_again, checked_again->data, checked_again->length);
    }
    relay.any_failed |= status != 0;
    relay.tasks_over = last;
    pthread_mutex_unlock(&relay.lock);
    eventfd_write(relay.wake, 1);
    if (last)
        fd_wait(relay.done, POLLIN, clock_steady() + DAEMON_DEADLINE + SLACK);
}

void relay_stop(const struct buf *fields)
{
    pthread_mutex_lock(&relay.lock);
    message_write(&relay.journal, MESSAGE_STEP_CLOSE, fields);
    relay.closed = relay.tasks_over = true;
    pthread_mutex_unlock(&relay.lock);
    eventfd_write(relay.wake, 1);

    int64_t until = clock_wall() + SLACK;
    struct timespec limit = {until / SECOND, until % SECOND * 1000000};
    if (pthread_timedjoin_np(relay.thread, NULL, &limit) == 0)
        close_pointer(&relay.daemon);
}

bool relay_launch(const struct buf *fields)
{
    auto_buf struct buf packet = {0};
    char answer = 'y';
    message_write(&packet, MESSAGE_LAUNCH, fields);
    if (send(relay.task_end, packet.data, packet.length, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ||
        !relay.strict)
        return true;
    /* proctrack/linuxproc spares whatever bears slurmstepd's own name when it kills a step. */
    prctl(PR_SET_NAME, "slurmstepd-held");
    if (fd_wait(relay.task_end, POLLIN, clock_steady() + DAEMON_DEADLINE + SLACK) == 0)
        recv(relay.task_end, &answer, 1, MSG_DONTWAIT);
    /* Stay until the step is killed, so that this node can still tell the user why. */
    if (answer == 'n')
        fd_wait(-1, 0, clock_steady() + 2 * STRICT_GRACE);
    return answer != 'n';
}
