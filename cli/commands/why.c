/* rollcall why: prints the hub's diagnosis of a job. */
#include "cli/commands/commands.h"
#include "proto/reply_why.h"

static void run(struct invocation *call)
{
    auto_buf struct buf target = {0};
    buf_puts(&target, "/v1/why");
    call_query(&target, "job", argument_first(call));
    ask_hub(call, buf_text(&target), NULL);
    add_odd_stacks(call);
}

static void show_step(const struct why_step *step)
{
    int64_t tasks = step->tasks, restart = step->restart;
    printf("Step %s (%s), ", safe_text(step->id), safe_text(step->program));
    if (text_equal(step->kind, "script"))
        fputs("the script of a job", stdout);
    else if (text_equal(step->kind, "mpirun"))
        fputs("mpirun's ranks", stdout); /* its tasks are mpirun's agents */
    else
        printf("%lld %s", (long long)tasks, text_plural((uint64_t)tasks, "task", "tasks"));
    printf(" on %s: %s", safe_text(step->nodes), safe_text(step->state));
    if (restart)
        printf(" (restart %lld)", (long long)restart);
    putchar('\n');
    if (step->ending)
        printf("  %s\n", safe_text(step->ending));
    if (step->not_watched)
        printf("  %s\n", safe_text(step->not_watched));
    array_each (item, &step->activity)
        printf("  %s\n", safe_text(item->summary));
    array_each (item, &step->performance.lines)
        printf("  %s\n", safe_text(*item));
    array_each (item, &step->node_events)
        printf("  on its nodes: %s\n", safe_text(*item));
    array_each (item, &step->ruled_out)
        printf("  checked: %s\n", safe_text(*item));
}

/* Returns how many of the array's tasks are troubled; 0 for any other job. */
static int64_t show_array(const struct why_reply *reply)
{
    const struct why_array *array = &reply->array;
    int64_t started = array->started_count;
    int64_t troubled = array->troubled_count;
    char list[200];
    if (!array->troubled)
        return 0;
    printf("Array %s has started %lld %s", safe_text(reply->job), (long long)started,
           text_plural((uint64_t)started, "task", "tasks"));
    text_set(list, safe_text(array->troubled));
    if (troubled)
        printf("; %lld had a failure or a warning: %s", (long long)troubled, list);
    putchar('\n');
    return troubled;
}

static void show(const struct invocation *call)
{
    DECODED(why_reply, reply, call->result);
    int64_t total = reply.step_count;
    if (show_array(&reply) && total > (int64_t)reply.steps.count)
        puts("These are examples of each kind:");
    else if (total > (int64_t)reply.steps.count)
        printf("Job %s has %lld steps. These went wrong, or are the latest:\n",
               safe_text(reply.job), (long long)total);
    array_each (step, &reply.steps)
        show_step(step);
    show_odd_stacks(call->result);
    if (reply.conclusion)
        puts(safe_text(reply.conclusion));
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
