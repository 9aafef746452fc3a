#include "allocation.h"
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
        cli_fail(call, STATUS_WRONG_CALL, "--min-nodes and --budget each take a number from 1 up");
    else if (text_parse_share(share, &confidence) < 0 || confidence < WHOLE_SHARE / 2 ||
             confidence >= WHOLE_SHARE)
        cli_fail(call, STATUS_WRONG_CALL,
                 "--confidence takes a share from 50%% to under 100%%, such as 99%%");
    else
        *hunt = (struct hunt){.min_nodes = (uint64_t)min_nodes,
                              .confidence = (double)confidence / WHOLE_SHARE,
                              .budget = (size_t)budget,
                              .run = allocation_run};
    return !call->status;
}

/* Without --drain the hub only keeps a lead, so it may be away. */
static void tell_hub(struct invocation *call, const struct findings *found)
{
    auto_json json_object *body = json_object_new_object();
    struct invocation aside = {.command = call->command, .result = json_object_new_object()};
    bool drain = option_value(call, "drain");
    json_set_flag(body, "drain", drain);
    json_set_findings(body, found);
    ask_hub(&aside, "/v1/hunt", body);
    if (aside.status && drain)
        cli_fail(call, aside.status, "%s", json_text(aside.result, "error"));
    else if (drain)
        json_set(call->result, "actions", json_object_get(json_list(aside.result, "actions")));
    json_drop(&aside.result);
}

static void describe(const struct hunt *hunt, json_object *result)
{
    static const char *const outcomes[OUTCOMES] = {"ok", "launcher", "crash", "hang"};
    auto_ranges struct ranges accused = {0};
    json_object *trials = json_set_list(result, "trials");
    array_each (trial, &hunt->trials) {
        json_object *item = json_append_object(trials);
        auto_free char *nodes = node_set_hostlist(hunt->field, &trial->nodes);
        json_set_text(item, "nodes", nodes);
        json_set_text(item, "outcome", outcomes[trial->outcome]);
    }
    array_each (culprit, &hunt->culprits)
        if (hunt->conclusion == HUNT_FOUND)
            ranges_add_all(&accused, &culprit->nodes);
    auto_free char *exclude = node_set_hostlist(hunt->field, &accused);
    json_set_text(result, "exclude", exclude);
}

static void run(struct invocation *call)
{
    CLEANUP(hunt_free) struct hunt hunt = {0};
    auto_findings struct findings found = {0};
    struct allocation allocation;
    if (read_options(call, &hunt) && option_value(call, "drain"))
        tell_hub(call, &found); /* to be refused now, and not after the hunt */
    if (call->status)
        return;
    if (allocation_open(&allocation, call,
                        option_value(call, "nodelist") || getenv("SLURM_JOB_ID")
                            ? (int64_t)hunt.min_nodes
                            : 0)) {
        hunt.field = &allocation.field;
        hunt.context = &allocation;
        hunt_search(&hunt);
        hunt_findings(&hunt, &found);
        bandwidths_judge(&allocation.paces, &found);
        describe(&hunt, call->result);
        json_set_findings(call->result, &found);
        if (hunt.conclusion == HUNT_FOUND)
            tell_hub(call, &found);
        else if (hunt.conclusion == HUNT_UNFINISHED)
            call->status = STATUS_UNKNOWN;
    }
    allocation_close(&allocation);
}

static void show(const struct invocation *call)
{
    if (json_length(json_list(call->result, "actions")))
        show_actions(call->result, false);
}

const struct command hunt_command = {
    "hunt",
    "-w NODES [OPTION]... [-- PROGRAM [ARGUMENT]...]",
    "Which nodes or modules make a program fail or hang?",
    "It runs the program with srun on some of the nodes and not on others. Without a program it "
    "runs\n"
    "a probe of memory and links, which it builds with mpicc, or $MPICC.\n"
    "\n" ARENA_HELP "  --min-nodes N          the program needs this many nodes\n"
    "  --confidence SHARE     how sure it must be (default 95%)\n"
    "  --budget N             the most runs (default " BUDGET ")\n"
    "  --drain                drain what it finds (admins)\n"
    "\n"
    "Examples:\n"
    "  rollcall hunt -w 'n[1-972]' --min-nodes 640 -- ./xhpl\n"
    "  rollcall hunt -w 'n[1-32]' --drain\n",
    .options = {ARENA_OPTIONS,
                {"min-nodes", required_argument},
                {"confidence", required_argument},
                {"budget", required_argument},
                {"drain", no_argument}},
    .most = ANY_NUMBER,
    .run = run,
    .show = show,
    .takes_command = true,
};
