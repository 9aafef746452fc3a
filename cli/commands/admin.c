/* rollcall drain, resume and mute. The status is 0 only if all that was asked for was done. */
#include "cli/commands/commands.h"
#include "cli/commands/retest.h"

static void act(struct invocation *call, const char *target, json_object *body)
{
    auto_free char *nodes = argument_list(call);
    json_set_text(body, "nodes", nodes);
    ask_hub(call, target, body);
    DECODED(history_reply, reply, call->result);
    array_each (action, &reply.actions) {
        const char *outcome = action->outcome;
        if (text_equal(outcome, "done") && !action->error)
            continue;
        bool refused = text_equal(outcome, "done") || text_equal(outcome, "skipped");
        cli_fail(
            call, refused ? STATUS_USAGE : STATUS_UNKNOWN, "%s %s%s: %s", safe_text(action->verb),
            safe_text(action->nodes),
            text_equal(outcome, "done") ? " was done in part" : " was not done",
            text_or(safe_text(action->error), "Slurm has not answered yet; see rollcall history"));
    }
}

static void run_with_reason(struct invocation *call)
{
    auto_json json_object *body = json_object_new_object();
    auto_free char *target = text_format("/v1/%s", call->command->name);
    char reason[200];
    text_set(reason, option_value(call, "reason"));
    json_set_text(body, "reason", reason);
    act(call, target, body);
}

static void run_mute(struct invocation *call)
{
    auto_json json_object *body = json_object_new_object();
    const char *written = text_or(option_value(call, "for"), "1h");
    int64_t length = 0;
    if (!option_value(call, "off") && (text_parse_duration(written, &length) < 0 || !length)) {
        cli_fail(call, STATUS_USAGE, "--for is \"%s\", but must be a time, such as 30m or 2d",
                 written);
        return;
    }
    json_set_number(body, "for", length);
    json_set_text(body, "code", option_value(call, "code"));
    act(call, "/v1/mute", body);
}

static void show(const struct invocation *call)
{
    DECODED(history_reply, reply, call->result);
    show_actions(&reply, false, stdout);
}

static void run_resume(struct invocation *call)
{
    (option_value(call, "test") ? retest_run : run_with_reason)(call);
}

static void show_resume(const struct invocation *call)
{
    (option_value(call, "test") ? retest_show : show)(call);
}

const struct command drain_command = {
    "drain",
    "NODES|MODULE [--reason TEXT]",
    "Take nodes out of service until an admin resumes them.",
    "A node that someone else has drained is left alone. For admins.\n"
    "\n"
    "  --reason TEXT   what sinfo -R is to show\n"
    "\n"
    "Examples:\n"
    "  rollcall drain m2 --reason 'swapping the board'\n",
    .options = {{"reason", required_argument}},
    .least = 1,
    .most = ANY_NUMBER,
    .run = run_with_reason,
    .show = show,
};

const struct command resume_command = {
    "resume",
    "NODES|MODULE [--test] [--reason TEXT]",
    "Return nodes that Rollcall holds, and forget their relapses.",
    "They stay in service until there is new evidence. Someone else's drain is lifted only\n"
    "by --test. For admins.\n"
    "\n"
    "  --test          first run the checks, and test_program in a job that has the node to\n"
    "                  itself; a node that fails stays drained\n"
    "  --reason TEXT   a note for the history\n"
    "\n"
    "Examples:\n"
    "  rollcall resume m2\n"
    "  rollcall resume 'n[5,7]' --reason 'new cable'\n",
    .options = {{"reason", required_argument}, {"test", no_argument}},
    .least = 1,
    .most = ANY_NUMBER,
    .run = run_resume,
    .show = show_resume,
};

const struct command mute_command = {
    "mute",
    "NODES|MODULE [--for TIME] [--code CODE] [--off]",
    "Stop a known fault from draining nodes, for a while.",
    "A node has one mute; a new one replaces it. For admins.\n"
    "\n"
    "  --for TIME    how long (1h)\n"
    "  --code CODE   only this finding, or this family of them\n"
    "  --off         end the mute\n"
    "\n"
    "Examples:\n"
    "  rollcall mute n3 --for 2d --code fabric.link\n"
    "  rollcall mute n3 --off\n",
    .options = {{"for", required_argument}, {"code", required_argument}, {"off", no_argument}},
    .least = 1,
    .most = ANY_NUMBER,
    .run = run_mute,
    .show = show,
};
