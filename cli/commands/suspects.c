/* rollcall suspects. */
#include "cli/commands/commands.h"

static void run(struct invocation *call)
{
    auto_buf struct buf target = {0};
    auto_free char *nodes = argument_list(call);
    buf_puts(&target, "/v1/suspects");
    call_query(&target, "of", nodes);
    ask_hub_within(call, buf_text(&target), NULL, SUSPECTS_DEADLINE + HUB_DEADLINE);
}

static void show(const struct invocation *call)
{
    int64_t jobs = json_number(call->result, "jobs", 0);
    json_object *findings = json_list(call->result, "findings");
    printf("Of the cluster's %lld %s on record, %lld failed.\n", (long long)jobs,
           text_plural((uint64_t)jobs, "job", "jobs"),
           (long long)json_number(call->result, "failed", 0));
    if (!json_length(findings))
        printf("No node or module%s fails more than chance allows.\n",
               call->argument_count ? " of these" : "");
    json_each (finding, findings) {
        json_object *evidence = json_member(finding, "evidence", json_type_object);
        if (json_text(evidence, "jobs"))
            printf("The latest to fail on %s: %s\n", json_safe_text(finding, "nodes"),
                   json_safe_text(evidence, "jobs"));
    }
}

const struct command suspects_command = {
    "suspects",
    "[NODES|MODULE]",
    "Which nodes and modules keep turning up in failed jobs?",
    "It allows for each job's size, user and program. It drains nothing.\n"
    "\n"
    "Examples:\n"
    "  rollcall suspects\n"
    "  rollcall suspects --json m2\n",
    .most = ANY_NUMBER,
    .run = run,
    .show = show,
};
