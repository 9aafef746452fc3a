/* Python stacks as they are printed, for the request that reads nothing else. */
#include "stacks.h"

static void describe_thread(const struct python_stacks *stacks, const struct python_thread *thread,
                            struct stack_thread *out)
{
    out->main = thread == stacks->threads;
    out->whole = thread->whole;
    out->tid = thread->tid <= INT32_MAX ? (int)thread->tid : 0;
    for (size_t i = thread->first; i < thread->first + thread->count; i++) {
        const struct python_frame *frame = &stacks->frames[i];
        *array_push(&out->frames) =
            (struct stack_frame){xstrdup(frame->file), xstrdup(frame->function), (int)frame->line};
    }
}

void python_describe(const struct snapshot *snapshot, struct stack_process *line)
{
    const struct python_stacks *stacks = &snapshot->python;
    line->has_threads = true;
    line->pid = snapshot->pid;
    if (*snapshot->note || !snapshot->python_done)
        line->note = xstrdup(text_or(snapshot->note, "(not read in time)"));
    if (!snapshot->python_done || !stacks->minor)
        return;
    line->python = text_format("3.%d", stacks->minor);
    for (size_t i = 0; i < stacks->thread_count; i++)
        describe_thread(stacks, &stacks->threads[i], array_push(&line->threads));
}
