/* rollcall suspects. */
#include "cli/commands/commands.h"
#include "proto/reply_suspects.h"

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
    DECODED(suspects_reply, reply, call->result);
    int64_t jobs = reply.jobs;
    printf("Of the cluster's %lld %s on record, %lld failed.\n", (long long)jobs,
           text_plural((uint64_t)jobs, "job", "jobs"), (long long)reply.failed);
    if (!reply.findings.count)
        printf("No node or module%s fails more than chance allows.\n",
               call->argument_count ? " of these" : "");
    array_each (finding, &reply.findings) {
        const struct evidence *latest = finding_evidence(finding, "jobs");
        if (latest && latest->text)
            printf("The latest to fail on %s: %s\n", safe_text(finding->nodes),
                   safe_text(latest->text));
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
