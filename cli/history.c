#include "cli.h"

static void run(struct invocation *call)
{
    auto_buf struct buf target = {0};
    auto_free char *nodes = argument_list(call);
    buf_puts(&target, "/v1/history");
    call_query(&target, "of", nodes);
    call_query(&target, "limit", option_value(call, "limit"));
    ask_hub(call, buf_text(&target), NULL);
}

void show_actions(json_object *result, bool with_evidence)
{
    json_object *actions = json_list(result, "actions");
    json_each (action, actions) {
        const char *outcome = json_safe_text(action, "outcome");
        printf("%s  %s %s, by %s", text_time(json_number(action, "time", 0)).text,
               json_safe_text(action, "verb"), json_safe_text(action, "nodes"),
               json_safe_text(action, "by"));
        if (json_flag(action, "dry_run"))
            fputs(" (dry run: Slurm was not changed)", stdout);
        else if (!text_equal(outcome, "done"))
            printf(" (%s)", outcome);
        const char *reason = json_safe_text(action, "reason");
        printf(": %s\n", text_or(text_after(reason, REASON_PREFIX), reason));
        if (json_text(action, "error"))
            printf("    %s\n", json_safe_text(action, "error"));
        json_object *evidence = with_evidence ? json_list(action, "evidence") : NULL;
        json_each (finding, evidence)
            printf("    %s: %s [%s]\n", json_safe_text(finding, "nodes"),
                   json_safe_text(finding, "summary"), json_safe_text(finding, "code"));
    }
}

static void show(const struct invocation *call)
{
    if (!json_length(json_list(call->result, "actions")))
        puts("No action has been taken.");
    show_actions(call->result, true);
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
