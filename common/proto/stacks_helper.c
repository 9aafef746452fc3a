#include "proto/stacks_helper.h"

/* clang-format off */
static const struct schema frame_schema = SCHEMA(struct stack_frame,
    {FIELD("function", TEXT, struct stack_frame, function), .required = true},
    {FIELD("file", TEXT, struct stack_frame, file), .required = true},
    {FIELD("line", NUMBER, struct stack_frame, line), AT_LEAST(0)});

static const struct schema thread_schema = SCHEMA(struct stack_thread,
    {FIELD("frames", LIST, struct stack_thread, frames), .schema = &frame_schema},
    {FIELD("main", FLAG, struct stack_thread, main)},
    {FIELD("whole", FLAG, struct stack_thread, whole)},
    {FIELD("tid", NUMBER, struct stack_thread, tid), .omit_default = true});

const struct schema stack_process_schema = SCHEMA(struct stack_process,
    {FIELD("rank", NUMBER, struct stack_process, rank), AT_LEAST(0)},
    {FIELD("parent", NUMBER, struct stack_process, parent), AT_LEAST(0), .omit_default = true},
    {FIELD("threads", LIST, struct stack_process, threads), .schema = &thread_schema},
    {FIELD("pid", NUMBER, struct stack_process, pid), AT_LEAST(0)},
    {FIELD("note", TEXT, struct stack_process, note), .omit_default = true},
    {FIELD("python", TEXT, struct stack_process, python), .omit_default = true});
/* clang-format on */

bool stack_process_next(const char **output, struct stack_process *process)
{
    const char *end = strchr(*output, '\n');
    codec_free(&stack_process_schema, process);
    if (!end)
        return false;
    auto_buf struct buf line = {0};
    buf_add(&line, *output, (size_t)(end - *output));
    codec_parse(&stack_process_schema, process, &line, NULL);
    *output = end + 1;
    return true;
}
