/* rollcall history. */
#include "cli/commands/commands.h"

static void run(struct invocation *call)
{
    auto_buf struct buf target = {0};
    auto_free char *nodes = argument_list(call);
    buf_puts(&target, "/v1/history");
    call_query(&target, "of", nodes);
    call_query(&target, "limit", option_value(call, "limit"));
    ask_hub(call, buf_text(&target), NULL);
}

static void show(const struct invocation *call)
{
    DECODED(history_reply, reply, call->result);
    if (!reply.actions.count)
        puts("No action has been taken.");
    show_actions(&reply, true, stdout);
}

const struct command history_command = {
    "history",
    "[--limit N] [NODES|MODULE]",
    "Every drain and return, with its evidence.",
    "  --limit N   show the last N actions (50)\n"
    "\n"
    "Examples:\n"
    "  rollcall history\n"
    "  rollcall history --limit 5 m2\n",
    .options = {{"limit", required_argument}},
    .most = ANY_NUMBER,
    .run = run,
    .show = show,
};
