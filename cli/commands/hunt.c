/* rollcall hunt: options, the result, and the report to the hub. The search is in cli/hunt/. */
#include "cli/commands/commands.h"
#include "cli/hunt/allocation.h"
#include "cli/hunt/search.h"

#define BUDGET "300"

static bool read_options(struct invocation *call, struct hunt *hunt)
{
    int64_t min_nodes, budget, confidence;
    const char *written = text_or(option_value(call, "confidence"), "95%");
    auto_free char *share = text_format("%s%s", written, strchr(written, '%') ? "" : "%");
    if (text_parse_number(
            text_or(option_value(call, "min-nodes"), call->argument_count ? "1" : "2"),
            &min_nodes) < 0 ||
        !min_nodes ||
        text_parse_number(text_or(option_value(call, "budget"), BUDGET), &budget) < 0 || !budget)
        cli_fail(call, STATUS_USAGE, "--min-nodes and --budget each take a number from 1 up");
    else if (text_parse_share(share, &confidence) < 0 || confidence < WHOLE_SHARE / 2 ||
             confidence >= WHOLE_SHARE)
        cli_fail(call, STATUS_USAGE,
                 "--confidence takes a share from 50%% to under 100%%, such as 99%%");
    else
        *hunt = (struct hunt){.min_nodes = (uint64_t)min_nodes,
                              .confidence = (double)confidence / WHOLE_SHARE,
                              .budget = (size_t)budget,
                              .run = runner_run};
    return !call->status;
}

/* Without --drain the hub only records a suspect, so an unreachable hub is no error. */
static void report_to_hub(struct invocation *call, const struct findings *found)
{
    auto_json json_object *body = json_object_new_object();
    struct invocation request = {.command = call->command, .result = json_object_new_object()};
    bool drain = option_value(call, "drain");
    json_set_flag(body, "drain", drain);
    json_set_findings(body, found);
    ask_hub(&request, "/v1/hunt", body);
    if (request.status && drain)
        cli_fail(call, request.status, "%s", json_text(request.result, "error"));
    else if (drain)
        json_set(call->result, "actions", json_object_get(json_list(request.result, "actions")));
    json_drop(&request.result);
}

static void trials_to_json(const struct hunt *hunt, json_object *result)
{
    static const char *const outcomes[OUTCOMES] = {"ok", "launcher", "crash", "hang"};
    auto_ranges struct ranges suspects = {0};
    json_object *trials = json_set_list(result, "trials");
    array_each (trial, &hunt->trials) {
        json_object *item = json_append_object(trials);
        auto_free char *nodes = node_set_hostlist(hunt->node_set, &trial->nodes);
        json_set_text(item, "nodes", nodes);
        json_set_text(item, "outcome", outcomes[trial->outcome]);
    }
    array_each (culprit, &hunt->culprits)
        if (hunt->conclusion == HUNT_FOUND)
            ranges_add_all(&suspects, &culprit->nodes);
    auto_free char *exclude = node_set_hostlist(hunt->node_set, &suspects);
    json_set_text(result, "exclude", exclude);
}

static void run(struct invocation *call)
{
    CLEANUP(hunt_free) struct hunt hunt = {0};
    auto_findings struct findings found = {0};
    CLEANUP(runner_free) struct runner runner = {0};
    if (read_options(call, &hunt) && option_value(call, "drain"))
        report_to_hub(call, &found); /* check the permission before the hunt starts */
    if (call->status)
        return;
    bool has_nodes = option_value(call, "nodelist") || getenv("SLURM_JOB_ID");
    struct allocation *allocation =
        allocation_open(call, has_nodes ? (int64_t)hunt.min_nodes : 0, &runner);
    if (!call->status) {
        hunt.node_set = &runner.node_set;
        hunt.context = &runner;
        hunt_search(&hunt);
        hunt_findings(&hunt, &found);
        bandwidths_judge(&runner.bandwidths, &found);
        trials_to_json(&hunt, call->result);
        json_set_findings(call->result, &found);
        if (hunt.conclusion == HUNT_FOUND)
            report_to_hub(call, &found);
        else if (hunt.conclusion == HUNT_UNFINISHED)
            call->status = STATUS_UNKNOWN;
    }
    allocation_close(allocation);
}

static void show(const struct invocation *call)
{
    DECODED(history_reply, reply, call->result);
    show_actions(&reply, false, stdout);
}

const struct command hunt_command = {
    "hunt",
    "-w NODES [OPTION]... [-- PROGRAM [ARGUMENT]...]",
    "Which nodes or modules make a program fail or hang?",
    "It runs the program with srun on some of the nodes and not on others. Without a program it "
    "runs\n"
    "a probe of memory and links, which it builds with mpicc, or $MPICC.\n"
    "\n" ALLOCATION_HELP "  --min-nodes N          the program needs this many nodes\n"
    "  --confidence SHARE     how sure it must be (default 95%)\n"
    "  --budget N             the most runs (default " BUDGET ")\n"
    "  --drain                drain what it finds (admins)\n"
    "\n"
    "Examples:\n"
    "  rollcall hunt -w 'n[1-972]' --min-nodes 640 -- ./xhpl\n"
    "  rollcall hunt -w 'n[1-32]' --drain\n",
    .options = {ALLOCATION_OPTIONS,
                {"min-nodes", required_argument},
                {"confidence", required_argument},
                {"budget", required_argument},
                {"drain", no_argument}},
    .most = ANY_NUMBER,
    .run = run,
    .show = show,
    .takes_command = true,
};
