#include "daemon_client.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/io.h"
#include "launch/slurm_lines.h"
#include "plugin.h"
#include "user_output.h"

/* TCP's delayed ACK holds Slurm's last output for 40 ms, and srun --kill-on-bad-exit does not wait
 * for it. So the end of a failed task that has had a message is reported this much later. */
#define OUTPUT_DELAY (SECOND / 10)
#define RECONNECT_INTERVAL (1 * SECOND)
#define SLACK (SECOND / 5)
/* In a step's first moments, routine messages wait for the next one that wakes the thread. */
#define BATCH_TIME (SECOND / 4)

static struct {
    pthread_t thread;
    struct sockaddr_un address;
    int wake, done;      /* eventfds: to the thread, and from it */
    int check_taken;     /* an eventfd: the deferred check's result is in the journal */
    int task_end, first; /* a socket pair: the first task's end, and ours */
    bool strict;
    int64_t batch_until;
    void (*check)(struct buf *fields);
    char *slurm_conf; /* its path, which slurmd sets for slurmstepd */

    /* Guards the members up to the blank line. Never held across anything that blocks. */
    pthread_mutex_t lock;
    struct buf journal;
    bool any_failed, tasks_over, closed, launch_suspect;
    bool script_failed, held, requeued;
    int failed_status;
    pid_t first_task;
    bool check_wanted, check_over; /* by a hook; `checked` is complete, and not changed again */
    bool launched, deferred, awaits_check; /* copies of `output`'s */
    struct buf checked;
    struct buf checked_again; /* not changed once any_failed is set */

    /* The thread's own. */
    int daemon;
    size_t sent;
    bool abandoned; /* the journal ran out of memory, so the step goes on without the daemon */
    struct buf received;
    int64_t connect_at;
    struct user_output output;
} client = {.lock = PTHREAD_MUTEX_INITIALIZER, .daemon = -1};

static void journal_add(enum message_type type, const struct buf *fields)
{
    pthread_mutex_lock(&client.lock);
    message_write(&client.journal, type, fields);
    pthread_mutex_unlock(&client.lock);
}

static void disconnect(void)
{
    close_pointer(&client.daemon);
    buf_free(&client.received);
    client.sent = 0;
    client.connect_at = clock_steady() + RECONNECT_INTERVAL;
    output_set_connected(&client.output, false);
}

static void connect_daemon(void)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    client.daemon = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (client.daemon < 0 ||
        connect(client.daemon, (struct sockaddr *)&client.address, sizeof client.address) < 0 ||
        getsockopt(client.daemon, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 || peer.uid != 0)
        disconnect();
    else
        output_set_connected(&client.output, true);
}

/* Sends more of the journal. True while some is left. */
static bool send_journal(void)
{
    pthread_mutex_lock(&client.lock);
    /* If the journal lacks a message, the daemon would wait for tasks that have started. */
    client.abandoned = client.journal.failed;
    size_t left = client.daemon < 0 || client.abandoned ? 0 : client.journal.length - client.sent;
    ssize_t sent =
        left ? send(client.daemon, client.journal.data + client.sent, left, MSG_NOSIGNAL) : 0;
    bool broken =
        (sent < 0 && errno != EAGAIN && errno != EINTR) || (client.abandoned && client.daemon >= 0);
    pthread_mutex_unlock(&client.lock);
    if (broken) {
        disconnect();
        return false;
    }
    client.sent += (size_t)max64(sent, 0);
    return sent < (ssize_t)left;
}

static void read_daemon(void)
{
    char chunk[16384];
    ssize_t length = recv(client.daemon, chunk, sizeof chunk, 0);
    if (length < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    struct message message;
    int size = -1;
    if (length > 0) {
        buf_add(&client.received, chunk, (size_t)length);
        while ((size = message_parse(client.received.data, client.received.length,
                                     MAX_LOCAL_MESSAGE_BYTES, &message)) > 0) {
            output_receive(&client.output, &message, clock_steady());
            buf_consume(&client.received, (size_t)size);
        }
    }
    if (size < 0 || client.received.failed)
        disconnect();
}

static void publish_launch(const struct message *launch)
{
    pthread_mutex_lock(&client.lock);
    client.launched = true;
    client.deferred = client.output.deferred;
    client.launch_suspect = !client.output.checked || client.output.unconfirmed.count ||
                            client.output.confirmed_failure ||
                            message_number(launch, "in_container", 0);
    pthread_mutex_unlock(&client.lock);
}

/* These bytes come from a process of the user's. */
static void read_first_task(void)
{
    ssize_t length = client.output.launched
                         ? -1
                         : recv(client.first, NULL, 0, MSG_DONTWAIT | MSG_PEEK | MSG_TRUNC);
    auto_free char *packet = length > 0 ? alloc_checked(malloc((size_t)length)) : NULL;
    struct message message = {MESSAGE_LAUNCH, NULL, 0};
    if (length < 0)
        return;
    if (packet && recv(client.first, packet, (size_t)length, MSG_DONTWAIT) == length)
        message_parse(packet, (size_t)length, MAX_LAUNCH_RESULT_BYTES, &message);
    output_launched(&client.output, &message, clock_steady());
    publish_launch(&message);
}

static void *run_check(void *unused)
{
    client.check(&client.checked);
    pthread_mutex_lock(&client.lock);
    client.check_over = true;
    pthread_mutex_unlock(&client.lock);
    eventfd_write(client.wake, 1);
    return unused;
}

/* The check may take seconds, during which messages must still flow. */
static void start_check(void)
{
    pthread_t thread;
    if (thread_start(&thread, run_check) == 0)
        pthread_detach(thread);
    else
        run_check(NULL);
}

static void take_check(void)
{
    struct message message = {MESSAGE_CHECKED, client.checked.data,
                              client.checked.failed ? 0 : client.checked.length};
    output_checked(&client.output, &message, clock_steady());
    publish_launch(&message);
    eventfd_write(client.check_taken, 1);
}

static void release_first_task(bool may_run)
{
    send(client.first, may_run ? "y" : "n", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void publish_waits(void)
{
    const struct names *shown = &client.output.shown;
    pthread_mutex_lock(&client.lock);
    client.held = client.output.held;
    client.awaits_check = client.output.check_needed;
    client.requeued = names_has(shown, REQUEUE_BEGUN_ID) && !names_has(shown, REQUEUE_DECLINED_ID);
    pthread_mutex_unlock(&client.lock);
}

static bool read_flag(const bool *flag)
{
    pthread_mutex_lock(&client.lock);
    bool value = *flag;
    pthread_mutex_unlock(&client.lock);
    return value;
}

static void *run(void *unused)
{
    (void)unused;
    for (bool silent = false;;) {
        pthread_mutex_lock(&client.lock);
        bool any_failed = client.any_failed, tasks_over = client.tasks_over, closed = client.closed;
        bool check_wanted = client.check_wanted, check_over = client.check_over;
        int status = client.failed_status;
        client.output.first_task = client.first_task;
        client.output.script_failed = client.script_failed;
        pthread_mutex_unlock(&client.lock);

        /* The daemon checks the peer's uid, and slurmstepd takes on the user's id now and then. */
        if (client.daemon < 0 && !client.abandoned && geteuid() == 0 &&
            (closed || clock_steady() >= client.connect_at))
            connect_daemon();
        read_first_task();
        if (check_wanted)
            output_hasten_check(&client.output, clock_steady());
        if (check_over && client.output.deferred)
            take_check();
        if (any_failed)
            output_task_failed(&client.output, status,
                               &(struct message){MESSAGE_LAUNCH, client.checked_again.data,
                                                 client.checked_again.length},
                               tasks_over, clock_steady());
        /* SPANK does not show TaskProlog. It matters only if an agent has ended unseen. */
        if (tasks_over && client.output.poll_at)
            client.output.has_task_prolog |= slurm_may_have_task_prolog(client.slurm_conf);
        int64_t due = output_tick(&client.output, clock_steady(), tasks_over);
        publish_waits();
        if (clock_steady() < client.batch_until)
            due = min64(due, client.batch_until);
        bool unsent = send_journal();
        if (client.output.stderr_closed && !silent) {
            silent = true;
            if (any_failed && client.output.shown.count)
                fd_wait(-1, 0, clock_steady() + OUTPUT_DELAY);
            eventfd_write(client.done, 1);
        }
        if (closed)
            return NULL;

        if (client.daemon < 0 && !client.abandoned)
            due = min64(due, max64(client.connect_at, clock_steady() + SLACK));
        struct pollfd watch[] = {{client.wake, POLLIN, 0},
                                 {client.output.launched ? -1 : client.first, POLLIN, 0},
                                 {client.daemon, (short)(unsent ? POLLIN | POLLOUT : POLLIN), 0}};
        eventfd_t count;
        if (poll(watch, COUNT(watch), due == NEVER ? -1 : (int)max64(due - clock_steady(), 0)) <= 0)
            continue;
        if (watch[0].revents)
            eventfd_read(client.wake, &count);
        if (watch[2].revents & ~POLLOUT)
            read_daemon();
    }
}

int daemon_client_start(const struct step *step, char *const *env, const char *socket_path,
                        const struct buf *fields, void (*check)(struct buf *fields))
{
    int pair[2];
    socket_address(&client.address, socket_path, "");
    client.wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    client.done = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    client.check_taken = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (client.wake < 0 || client.done < 0 || client.check_taken < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    text_replace(&client.slurm_conf, getenv("SLURM_CONF"));
    client.check = check;
    client.batch_until = clock_steady() + BATCH_TIME;
    client.first = pair[0];
    client.task_end = pair[1];
    client.strict = step->strict && step_has_ranks(step);
    client.output = (struct user_output){.step = step,
                                         .send = journal_add,
                                         .release = release_first_task,
                                         .start_check = start_check,
                                         .has_task_prolog = env_get(env, "SLURM_TASK_PROLOG")};

    journal_add(MESSAGE_STEP_OPEN, fields);
    connect_daemon();
    send_journal();

    int error = thread_start(&client.thread, run);
    if (error)
        close_pointer(&client.daemon);
    return error;
}

void daemon_client_task_started(const struct buf *fields, pid_t pid, bool last)
{
    pthread_mutex_lock(&client.lock);
    message_write(&client.journal, MESSAGE_TASK_START, fields);
    client.first_task = client.first_task ? client.first_task : pid;
    pthread_mutex_unlock(&client.lock);
    if (last && clock_steady() >= client.batch_until)
        eventfd_write(client.wake, 1);
}

static bool has_check_result(void)
{
    pthread_mutex_lock(&client.lock);
    bool has = client.launched && !client.deferred;
    pthread_mutex_unlock(&client.lock);
    return has;
}

void daemon_client_await_check(bool first_task_ended, bool killed)
{
    int64_t began = clock_steady();
    pthread_mutex_lock(&client.lock);
    client.check_wanted = true;
    pthread_mutex_unlock(&client.lock);
    eventfd_write(client.wake, 1);
    while (!has_check_result()) {
        int64_t now = clock_steady();
        int64_t limit = read_flag(&client.launched)  ? (killed ? SLACK : LAUNCH_DEADLINE + SLACK)
                        : killed || first_task_ended ? SLACK
                                                     : DAEMON_DEADLINE;
        if (now >= began + limit)
            return;
        fd_wait(-1, 0, now + 1 + (now - began) / 16);
    }
}

bool daemon_client_launch_was_clean(void)
{
    return !read_flag(&client.launch_suspect);
}

bool daemon_client_is_requeued(void)
{
    return read_flag(&client.requeued);
}

void daemon_client_task_ended(const struct buf *fields, int status, const struct buf *checked_again,
                              bool last, bool script_failed)
{
    pthread_mutex_lock(&client.lock);
    message_write(&client.journal, MESSAGE_TASK_END, fields);
    if (status && !client.any_failed) {
        client.failed_status = status;
        if (!checked_again->failed)
            buf_add(&client.checked_again, checked_again->data, checked_again->length);
    }
    client.any_failed |= status != 0;
    client.tasks_over = last;
    client.script_failed = script_failed;
    pthread_mutex_unlock(&client.lock);
    if (status || last || clock_steady() >= client.batch_until)
        eventfd_write(client.wake, 1);
    if (!last || fd_wait(client.done, POLLIN, clock_steady() + DAEMON_DEADLINE + SLACK) == 0)
        return;
    if (read_flag(&client.held))
        fd_wait(client.done, POLLIN, clock_steady() + REQUEUE_HOLD);
    else if (read_flag(&client.awaits_check))
        fd_wait(client.done, POLLIN, clock_steady() + LAUNCH_DEADLINE);
}

void daemon_client_finish_check(void)
{
    if (!read_flag(&client.deferred))
        return;
    pthread_mutex_lock(&client.lock);
    client.check_wanted = true;
    pthread_mutex_unlock(&client.lock);
    eventfd_write(client.wake, 1);
    fd_wait(client.check_taken, POLLIN, clock_steady() + DAEMON_DEADLINE);
}

void daemon_client_stop(const struct buf *fields)
{
    pthread_mutex_lock(&client.lock);
    message_write(&client.journal, MESSAGE_STEP_CLOSE, fields);
    client.closed = client.tasks_over = true;
    pthread_mutex_unlock(&client.lock);
    eventfd_write(client.wake, 1);

    if (thread_join(client.thread, SLACK))
        close_pointer(&client.daemon);
}

bool daemon_client_send_launch(const struct buf *fields)
{
    auto_buf struct buf packet = {0};
    char answer = 'y';
    message_write(&packet, MESSAGE_LAUNCH, fields);
    if (send(client.task_end, packet.data, packet.failed ? 0 : packet.length,
             MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ||
        !client.strict)
        return true;
    /* proctrack/linuxproc does not kill a process that has slurmstepd's own name. */
    prctl(PR_SET_NAME, "slurmstepd-held");
    if (fd_wait(client.task_end, POLLIN, clock_steady() + DAEMON_DEADLINE + SLACK) == 0)
        recv(client.task_end, &answer, 1, MSG_DONTWAIT);
    /* Stay until the step is killed, so that this node can still show the user why. */
    if (answer == 'n')
        fd_wait(-1, 0, clock_steady() + 2 * STRICT_GRACE);
    return answer != 'n';
}
