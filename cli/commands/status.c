/* rollcall status. */
#include "cli/commands/commands.h"

static void run(struct invocation *call)
{
    auto_buf struct buf target = {0};
    auto_free char *nodes = argument_list(call);
    buf_puts(&target, "/v1/status");
    call_query(&target, "of", nodes);
    call_query(&target, "fold", call->as_json ? NULL : "1");
    ask_hub(call, buf_text(&target), NULL);
}

static void show(const struct invocation *call)
{
    DECODED(status_reply, reply, call->result);
    show_nodes(&reply, stdout);
    if (!text_equal(reply.summary.drain, "on"))
        printf("Rollcall drains nothing: rollcall.conf has drain = %s.\n",
               safe_text(reply.summary.drain));
}

const struct command status_command = {
    "status",
    "[NODES|MODULE]",
    "How is the cluster? Nodes that are alike share a line.",
    "Examples:\n"
    "  rollcall status\n"
    "  rollcall status m2\n"
    "  rollcall status --json 'n[1-4]'\n",
    .most = ANY_NUMBER,
    .run = run,
    .show = show,
    .condense = drop_repeated_advice,
};
