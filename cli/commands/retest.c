/* rollcall resume --test. The hub runs the tests, for as long as this keeps asking about them. */
#include "cli/commands/retest.h"

#include "base/clock.h"
#include "base/io.h"
#include "cli/hunt/runner.h"
#include "cli/lib/hub.h"
#include "proto/retest.h"

#define POLL_INTERVAL (SECOND / 2)
#define MAX_OUTAGE (10 * SECOND)

static void reply_free(struct retest_reply *reply)
{
    codec_free(&retest_reply_schema, reply);
}

static void ask(struct invocation *call, const struct retest_request *request,
                struct retest_reply *reply)
{
    auto_json json_object *body = codec_encode(&retest_request_schema, request);
    ask_hub(call, "/v1/test", body);
    if (call->status)
        return;
    reply_free(reply);
    if (codec_decode(&retest_reply_schema, reply, call->result, NULL) < 0)
        cli_fail(call, STATUS_UNKNOWN, "the hub's reply cannot be read");
}

/* The nodes with this result, as a hostlist that the caller frees. */
static char *nodes_with(const struct retest_reply *reply, enum retest_result result)
{
    auto_names struct names nodes = {0};
    array_each (test, &reply->tests)
        if (test->result == result)
            names_add(&nodes, test->node);
    return hostlist_fold(&nodes);
}

static void await_results(struct invocation *call, struct retest_reply *reply)
{
    for (int64_t heard = clock_steady(); !reply->done && !call->status;) {
        struct invocation poll = {.command = call->command, .result = json_object_new_object()};
        fd_wait(-1, 0, clock_steady() + POLL_INTERVAL);
        ask(&poll, &(struct retest_request){.id = reply->id, .cancel = interrupt_pending()}, reply);
        if (!poll.status) {
            heard = clock_steady();
            json_object_put(call->result);
            call->result = json_object_get(poll.result);
        } else if (poll.status == STATUS_USAGE || interrupt_pending() ||
                   clock_steady() - heard > MAX_OUTAGE) {
            cli_fail(call, STATUS_UNKNOWN, "%s; nodes that had not passed stay out",
                     json_text(poll.result, "error"));
        }
        json_drop(&poll.result);
    }
}

void retest_run(struct invocation *call)
{
    CLEANUP(reply_free) struct retest_reply reply = {0};
    auto_free char *nodes = argument_list(call);
    char reason[200];
    text_set(reason, option_value(call, "reason"));
    ask(call, &(struct retest_request){nodes, reason}, &reply);
    if (call->status)
        return;
    interrupt_catch();
    auto_free char *running = nodes_with(&reply, RETEST_RUNNING);
    if (!call->as_json)
        fprintf(stderr, "Testing %s with the checks and %s\n", running,
                text_or(reply.program, "a job that runs /bin/true (no test_program is set)"));
    await_results(call, &reply);
    if (findings_find(&reply.findings, CODE_NODE_UNTESTED))
        call->status = STATUS_UNKNOWN;
}

void retest_show(const struct invocation *call)
{
    CLEANUP(reply_free) struct retest_reply reply = {0};
    codec_decode(&retest_reply_schema, &reply, call->result, NULL);
    auto_free char *passed = nodes_with(&reply, RETEST_PASSED),
                   *serving = nodes_with(&reply, RETEST_IN_SERVICE);
    if (*passed)
        printf("%s: passed, and back in service\n", passed);
    if (*serving)
        printf("%s: in service already, and not tested\n", serving);
}
