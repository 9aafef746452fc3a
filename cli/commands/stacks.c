/* rollcall stacks, and the outlier stacks that `why` adds. */
#include "cli/commands/commands.h"
#include "ipc/rank_env.h"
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
    if (!call->status && !json_length(json_list(call->result, "runs")))
        call->status = STATUS_UNKNOWN;
}

static void show_run(json_object *item, size_t branches)
{
    auto_buf struct buf lines = {0}, steps = {0};
    json_object *names = json_list(item, "steps");
    int64_t count = json_number(item, "count", 0);
    json_each (name, names) {
        buf_separate(&steps, ", ");
        buf_puts(&steps, json_safe_item(name));
    }
    printf("%s %s (%s), %lld %s of %s on %s\n", text_plural(json_length(names), "Step", "Steps"),
           buf_text(&steps), json_safe_text(item, "program"), (long long)count,
           text_plural((uint64_t)count, "rank", "ranks"), json_safe_text(item, "launcher"),
           json_safe_text(item, "nodes"));
    if (text_equal(json_text(item, "launcher"), "spawn"))
        puts(SPAWN_NUMBERING);
    stack_rows_render(json_list(item, "frames"), branches, &lines);
    fputs(buf_text(&lines), stdout);
    if (json_flag(item, "cut"))
        puts("The ranks are in too many places, so some stacks end early.");
}

static void show(const struct invocation *call)
{
    json_object *runs = json_list(call->result, "runs");
    json_object *errors = json_list(call->result, "troubles");
    json_each (item, runs)
        show_run(item, option_value(call, "full") ? SIZE_MAX : BRANCHES);
    json_each (error, errors)
        printf("Stacks are missing on %s: %s\n", json_safe_text(error, "nodes"),
               json_safe_text(error, "error"));
    if (*json_safe_text(call->result, "silent"))
        printf("No answer from %s, so the ranks there are missing.\n",
               json_safe_text(call->result, "silent"));
}

static bool is_unwatched(json_object *step)
{
    return text_equal(json_text(step, "state"), "running") && json_number(step, "tasks", 0) > 1 &&
           json_member(step, "progress_watched", json_type_boolean) &&
           !json_flag(step, "progress_watched");
}

/* Stacks are slow to collect, and add nothing to a failed launch or to a hang's Python lines. */
static bool needs_no_stacks(json_object *finding)
{
    enum code_family family = code_family(json_text(finding, "code"));
    return family == FAMILY_LAUNCH
               ? text_equal(json_text(finding, "severity"), "fail")
               : family == FAMILY_HANG &&
                     json_text(json_member(finding, "evidence", json_type_object), "file");
}

void add_odd_stacks(struct invocation *call)
{
    json_object *steps = json_list(call->result, "steps");
    auto_names struct names unwatched = {0};
    json_each (finding, json_list(call->result, "findings"))
        if (needs_no_stacks(finding))
            return;
    json_each (step, steps)
        if (is_unwatched(step))
            names_add(&unwatched, text_or(json_text(step, "id"), ""));
    if (!unwatched.count)
        return;
    struct invocation second = {.command = &stacks_command, .result = json_object_new_object()};
    ask(&second, json_text(call->result, "job"), false);
    auto_json json_object *stacks = second.result;
    json_object *groups = json_list(stacks, "odd_stacks");
    json_object *odd = groups ? json_set_list(call->result, "odd_stacks") : NULL;
    json_each (group, groups)
        if (names_has(&unwatched, text_or(json_text(group, "step"), "")))
            json_append(odd, json_object_get(group));
}

void show_odd_stacks(json_object *result)
{
    json_object *groups = json_list(result, "odd_stacks");
    if (json_length(groups))
        printf(
            "These ranks' stacks differ from the rest just now (rollcall stacks %s shows all):\n",
            json_safe_text(result, "job"));
    json_each (group, groups) {
        auto_ranges struct ranges ranks = {0};
        ranges_parse(&ranks, text_or(json_text(group, "ranks"), ""));
        printf("  %s %s of step %s, on %s: in %s\n",
               text_plural(ranges_size(&ranks), "rank", "ranks"), ranges_label(&ranks).text,
               json_safe_text(group, "step"), json_safe_text(group, "nodes"),
               json_safe_text(group, "in"));
        printf("    most are in %s\n", json_safe_text(group, "others_in"));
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
