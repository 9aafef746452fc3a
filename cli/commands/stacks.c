/* rollcall stacks, and the outlier stacks that `why` adds. */
#include "cli/commands/commands.h"
#include "ipc/rank_env.h"
#include "proto/reply_why.h"
#include "stacks/tree.h"

#define BRANCHES 8

static void ask(struct invocation *call, const char *job, bool full)
{
    auto_buf struct buf target = {0};
    buf_puts(&target, "/v1/stacks");
    call_query(&target, "job", job);
    call_query(&target, "full", full ? "1" : NULL);
    ask_hub_within(call, buf_text(&target), NULL, MINUTE + HUB_DEADLINE);
}

static void run(struct invocation *call)
{
    ask(call, argument_first(call), option_value(call, "full"));
    DECODED(stacks_reply, reply, call->result);
    if (!call->status && !reply.runs.count)
        call->status = STATUS_UNKNOWN;
}

static void show_run(const struct stack_run *item, size_t branches)
{
    auto_buf struct buf lines = {0}, steps = {0};
    int64_t count = item->count;
    array_each (name, &item->steps) {
        buf_separate(&steps, ", ");
        buf_puts(&steps, safe_text(*name));
    }
    printf("%s %s (%s), %lld %s of %s on %s\n", text_plural(item->steps.count, "Step", "Steps"),
           buf_text(&steps), safe_text(item->program), (long long)count,
           text_plural((uint64_t)count, "rank", "ranks"), safe_text(item->launcher),
           safe_text(item->nodes));
    if (text_equal(item->launcher, "spawn"))
        puts(SPAWN_NUMBERING);
    stack_rows_render(&item->frames, branches, &lines);
    fputs(buf_text(&lines), stdout);
    if (item->cut)
        puts("The ranks are in too many places, so some stacks end early.");
}

static void show(const struct invocation *call)
{
    DECODED(stacks_reply, reply, call->result);
    array_each (item, &reply.runs)
        show_run(item, option_value(call, "full") ? SIZE_MAX : BRANCHES);
    array_each (error, &reply.troubles)
        printf("Stacks are missing on %s: %s\n", safe_text(error->nodes), safe_text(error->error));
    if (*safe_text(reply.silent))
        printf("No answer from %s, so the ranks there are missing.\n", safe_text(reply.silent));
}

static bool is_unwatched(const struct why_step *step)
{
    return text_equal(step->state, "running") && step->tasks > 1 && !step->progress_watched;
}

/* Stacks are slow to collect, and add nothing to a failed launch or to a hang's Python lines. */
static bool needs_no_stacks(const struct finding *finding)
{
    enum code_family family = code_family(finding->code);
    const struct evidence *file = finding_evidence(finding, "file");
    return family == FAMILY_LAUNCH ? finding->severity == SEVERITY_FAIL
                                   : family == FAMILY_HANG && file && file->text;
}

void add_odd_stacks(struct invocation *call)
{
    DECODED(why_reply, reply, call->result);
    auto_names struct names unwatched = {0};
    array_each (finding, &reply.findings)
        if (needs_no_stacks(finding))
            return;
    array_each (step, &reply.steps)
        if (is_unwatched(step))
            names_add(&unwatched, text_or(step->id, ""));
    if (!unwatched.count)
        return;
    struct invocation second = {.command = &stacks_command, .result = json_object_new_object()};
    ask(&second, reply.job, false);
    DECODED(stacks_reply, stacks, second.result);
    json_drop(&second.result);
    json_object *odd = second.status ? NULL : json_set_list(call->result, "odd_stacks");
    array_each (group, &stacks.odd_stacks)
        if (names_has(&unwatched, text_or(group->step, "")))
            json_append(odd, json_object_get(group->source));
}

void show_odd_stacks(json_object *result)
{
    DECODED(stacks_reply, reply, result);
    if (reply.odd_stacks.count)
        printf(
            "These ranks' stacks differ from the rest just now (rollcall stacks %s shows all):\n",
            safe_text(reply.job));
    array_each (group, &reply.odd_stacks) {
        auto_ranges struct ranges ranks = {0};
        ranges_parse(&ranks, text_or(group->ranks, ""));
        printf("  %s %s of step %s, on %s: in %s\n",
               text_plural(ranges_size(&ranks), "rank", "ranks"), ranges_label(&ranks).text,
               safe_text(group->step), safe_text(group->nodes), safe_text(group->in));
        printf("    most are in %s\n", safe_text(group->others_in));
    }
}

const struct command stacks_command = {
    "stacks",
    "[--full] [JOB]",
    "Where is each rank of a running job, in one tree?",
    "  JOB     by default, my last job\n"
    "  --full  also the frames before main and inside MPI, and every branch\n"
    "\n"
    "It shows each rank's main thread, callers first. A rank that is running is stopped for a\n"
    "moment. Compile with -g for source lines.\n"
    "\n"
    "Examples:\n"
    "  rollcall stacks 4711\n"
    "  rollcall stacks --full 4711.0\n",
    .options = {{"full", no_argument}},
    .most = 1,
    .run = run,
    .show = show,
};
