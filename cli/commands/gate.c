/* rollcall gate: has rollcalld check this node, and waits for the drain if it fails. */
#include <poll.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/io.h"
#include "cli/commands/commands.h"
#include "proto/node_status.h"
#include "proto/reply_node.h"

#define VERDICT_WAIT (3 * SECOND)
#define DRAIN_WAIT (8 * SECOND)
#define RETRY 100
/* With the two waits above, this stays under the 60 s at which slurmd kills a health check. */
#define TRAINING_WAIT (45 * SECOND)

static int connect_daemon(const char *path, int64_t until)
{
    struct sockaddr_un address;
    socket_address(&address, path, "");
    for (;; fd_wait(-1, 0, clock_steady() + RETRY)) {
        int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
            return fd;
        int error = errno;
        close(fd);
        if (clock_steady() >= until || error == EACCES)
            return -error;
    }
}

static bool ask_daemon(int fd, struct buf *bytes, struct message *verdict)
{
    int64_t deadline = clock_steady() + VERDICT_WAIT;
    char chunk[512];
    ssize_t length;
    message_write(bytes, MESSAGE_CHECK, &(struct buf){0});
    if (send(fd, bytes->data, bytes->length, MSG_NOSIGNAL) < 0)
        return false;
    for (buf_clear(bytes);
         fd_wait(fd, POLLIN, deadline) == 0 && (length = read(fd, chunk, sizeof chunk)) > 0;) {
        buf_add(bytes, chunk, (size_t)length);
        if (message_parse(bytes->data, bytes->length, KB, verdict) > 0)
            return true;
    }
    return false;
}

/* Polls until `until` while a link is training and no check has failed. */
static bool await_links(const char *socket, int64_t until, struct buf *bytes,
                        struct message *verdict)
{
    while (message_number(verdict, "training", 0) && !message_number(verdict, "fail", 0) &&
           clock_steady() + SECOND < until) {
        fd_wait(-1, 0, clock_steady() + SECOND);
        auto_close int fd = connect_daemon(socket, 0);
        buf_clear(bytes);
        if (fd < 0 || !ask_daemon(fd, bytes, verdict))
            return false;
    }
    return true;
}

static void wait_for_drain(struct invocation *call, const char *node)
{
    auto_buf struct buf target = {0};
    int64_t until = clock_steady() + DRAIN_WAIT;
    buf_puts(&target, "/v1/node");
    call_query(&target, "name", node);
    for (;; fd_wait(-1, 0, clock_steady() + 2 * RETRY)) {
        ask_hub_within(call, buf_text(&target), NULL, VERDICT_WAIT);
        DECODED(node_reply, reply, call->result);
        if (call->status || reply.row.drained || !text_equal(reply.summary.drain, "on") ||
            clock_steady() >= until)
            return;
    }
}

static void run(struct invocation *call)
{
    struct config config;
    auto_buf struct buf bytes = {0};
    struct message verdict;
    int64_t connect_timeout;
    if (text_parse_duration(text_or(option_value(call, "wait"), "0s"), &connect_timeout) < 0)
        cli_fail(call, STATUS_USAGE, "--wait takes a time, such as 20s");
    if (call->status || !load_config(call, &config, false))
        return;
    int64_t links_until = connect_timeout ? clock_steady() + TRAINING_WAIT : 0;
    auto_close int fd = connect_daemon(config.socket, clock_steady() + connect_timeout);
    if (fd < 0)
        cli_fail(call, fd == -EACCES ? STATUS_USAGE : STATUS_UNKNOWN,
                 "cannot reach rollcalld at %s: %s", config.socket, strerror(-fd));
    else if (!ask_daemon(fd, &bytes, &verdict) ||
             !await_links(config.socket, links_until, &bytes, &verdict))
        cli_fail(call, STATUS_UNKNOWN, "rollcalld gave no verdict within %s",
                 text_duration(VERDICT_WAIT).text);
    else if (message_number(&verdict, "fail", 0))
        wait_for_drain(call, message_text(&verdict, "node"));
    else if (message_number(&verdict, "training", 0))
        cli_fail(call, STATUS_UNKNOWN, "a link is still coming up");
    config_free(&config);
}

static void show(const struct invocation *call)
{
    DECODED(node_row, row, call->result);
    if (row.name)
        printf("%s fails its checks, and is %s.\n", safe_text(row.name), node_row_state(&row));
}

const struct command gate_command = {
    "gate",
    "[--wait TIME]",
    "Wait until this node is known to be healthy, or is drained. For Slurm's scripts, as root.",
    "  --wait TIME   how long to wait for rollcalld to start; also waits up to 45 s for links\n"
    "\n"
    "Example:\n"
    "  rollcall gate --wait 20s\n",
    .options = {{"wait", required_argument}},
    .run = run,
    .show = show,
};
