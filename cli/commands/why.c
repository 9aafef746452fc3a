/* rollcall why: prints the hub's diagnosis of a job. */
#include "cli/commands/commands.h"

static void run(struct invocation *call)
{
    auto_buf struct buf target = {0};
    buf_puts(&target, "/v1/why");
    call_query(&target, "job", argument_first(call));
    ask_hub(call, buf_text(&target), NULL);
    add_odd_stacks(call);
}

static void show_step(json_object *step)
{
    int64_t tasks = json_number(step, "tasks", 0), restart = json_number(step, "restart", 0);
    printf("Step %s (%s), ", json_safe_text(step, "id"), json_safe_text(step, "program"));
    if (text_equal(json_text(step, "kind"), "script"))
        fputs("the script of a job", stdout);
    else if (text_equal(json_text(step, "kind"), "mpirun"))
        fputs("mpirun's ranks", stdout); /* its tasks are mpirun's agents */
    else
        printf("%lld %s", (long long)tasks, text_plural((uint64_t)tasks, "task", "tasks"));
    printf(" on %s: %s", json_safe_text(step, "nodes"), json_safe_text(step, "state"));
    if (restart)
        printf(" (restart %lld)", (long long)restart);
    putchar('\n');
    if (json_text(step, "ending"))
        printf("  %s\n", json_safe_text(step, "ending"));
    if (json_text(step, "not_watched"))
        printf("  %s\n", json_safe_text(step, "not_watched"));
    json_object *activity = json_list(step, "activity"), *events = json_list(step, "node_events");
    json_each (item, activity)
        printf("  %s\n", json_safe_text(item, "summary"));
    json_each (item, json_list(json_member(step, "performance", json_type_object), "lines"))
        printf("  %s\n", json_safe_item(item));
    json_each (item, events)
        printf("  on its nodes: %s\n", json_safe_item(item));
    json_each (item, json_list(step, "ruled_out"))
        printf("  checked: %s\n", json_safe_item(item));
}

/* Returns how many of the array's tasks are troubled; 0 for any other job. */
static int64_t show_array(json_object *result)
{
    json_object *array = json_object_object_get(result, "array");
    int64_t started = json_number(array, "started_count", 0);
    int64_t troubled = json_number(array, "troubled_count", 0);
    char list[200];
    if (!array)
        return 0;
    printf("Array %s has started %lld %s", json_safe_text(result, "job"), (long long)started,
           text_plural((uint64_t)started, "task", "tasks"));
    text_set(list, json_safe_text(array, "troubled"));
    if (troubled)
        printf("; %lld had a failure or a warning: %s", (long long)troubled, list);
    putchar('\n');
    return troubled;
}

static void show(const struct invocation *call)
{
    json_object *steps = json_list(call->result, "steps");
    int64_t total = json_number(call->result, "step_count", 0);
    if (show_array(call->result) && total > (int64_t)json_length(steps))
        puts("These are examples of each kind:");
    else if (total > (int64_t)json_length(steps))
        printf("Job %s has %lld steps. These went wrong, or are the latest:\n",
               json_safe_text(call->result, "job"), (long long)total);
    json_each (step, steps)
        show_step(step);
    show_odd_stacks(call->result);
    if (json_text(call->result, "conclusion"))
        puts(json_safe_text(call->result, "conclusion"));
}

const struct command why_command = {
    "why",
    "[JOB]",
    "Why did a job fail, or why is it slow? By default, my last one.",
    "JOB is written as Slurm prints it: 123, 123.0, 123.batch, 123_4, 123+1 or 123.0+1.\n"
    "\n"
    "Examples:\n"
    "  rollcall why\n"
    "  rollcall why 4711.0\n",
    .most = 1,
    .run = run,
    .show = show,
};
