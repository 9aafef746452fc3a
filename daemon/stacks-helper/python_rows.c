/* Python stacks as JSON, for the request that reads nothing else. */
#include "stacks.h"

static void add_thread(const struct python_stacks *stacks, const struct python_thread *thread,
                       json_object *threads)
{
    json_object *item = json_append_object(threads), *frames = json_set_list(item, "frames");
    json_set_flag(item, "main", thread == stacks->threads);
    json_set_flag(item, "whole", thread->whole);
    if (thread->tid && thread->tid <= INT32_MAX)
        json_set_number(item, "tid", (int64_t)thread->tid);
    for (size_t i = thread->first; i < thread->first + thread->count; i++) {
        json_object *row = json_append_object(frames);
        json_set_text(row, "function", stacks->frames[i].function);
        json_set_text(row, "file", stacks->frames[i].file);
        json_set_number(row, "line", stacks->frames[i].line);
    }
}

void python_describe(const struct snapshot *snapshot, json_object *line)
{
    const struct python_stacks *stacks = &snapshot->python;
    json_object *threads = json_set_list(line, "threads");
    json_set_number(line, "pid", snapshot->pid);
    if (*snapshot->note || !snapshot->python_done)
        json_set_text(line, "note", text_or(snapshot->note, "(not read in time)"));
    if (!snapshot->python_done || !stacks->minor)
        return;
    auto_free char *version = text_format("3.%d", stacks->minor);
    json_set_text(line, "python", version);
    for (size_t i = 0; i < stacks->thread_count; i++)
        add_thread(stacks, &stacks->threads[i], threads);
}
