#include "proto/stacks_helper.h"

#define STEP(key, kind, member) FIELD(key, kind, struct stack_step, member)
#define REQUEST(key, kind, member) FIELD(key, kind, struct stack_request, member)
#define PROCESS(key, kind, member) FIELD(key, kind, struct stack_process, member)

/* clang-format off */
static const struct schema task_schema = SCHEMA(struct stack_task,
    {FIELD("pid", NUMBER, struct stack_task, pid), .default_value = -1},
    {FIELD("rank", NUMBER, struct stack_task, rank)});

static const struct schema step_schema = SCHEMA(struct stack_step,
    {STEP("tasks", LIST, tasks), .schema = &task_schema},
    {STEP("name", TEXT, name)},
    {STEP("job", NUMBER, job)},
    {STEP("has_ranks", FLAG, has_ranks)},
    {STEP("proxy", FLAG, proxy)},
    {STEP("spawned", LIST, spawned), .schema = &task_schema});

const struct schema stack_request_schema = SCHEMA(struct stack_request,
    {REQUEST("steps", LIST, steps), .schema = &step_schema, .omit_default = true},
    {REQUEST("processes", LIST, processes), .schema = &task_schema, .omit_default = true},
    {REQUEST("full", FLAG, full), .omit_default = true},
    {REQUEST("uid", NUMBER, uid), .default_value = -1},
    {REQUEST("python", FLAG, python), .omit_default = true},
    {REQUEST("threads", FLAG, threads), .omit_default = true},
    {REQUEST("children", FLAG, children), .omit_default = true});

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
    {PROCESS("run", TEXT, run), .omit_default = true},
    {PROCESS("launcher", TEXT, launcher), .omit_default = true},
    {PROCESS("step", TEXT, step), .omit_default = true},
    {PROCESS("rank", NUMBER, rank), .default_value = -1, .omit_default = true},
    {PROCESS("program", TEXT, program), .omit_default = true},
    {PROCESS("frames", JSON, frames), .json_type = json_type_array, .omit_default = true},
    {PROCESS("parent", NUMBER, parent), AT_LEAST(0), .omit_default = true},
    {PROCESS("threads", LIST, threads), .schema = &thread_schema},
    {PROCESS("threads", PRESENT, has_threads)},
    {PROCESS("pid", NUMBER, pid), AT_LEAST(0), .omit_default = true},
    {PROCESS("note", TEXT, note), .omit_default = true},
    {PROCESS("python", TEXT, python), .omit_default = true},
    {PROCESS("index", NUMBER, index), .default_value = -1});
/* clang-format on */

void stack_request_free(struct stack_request *request)
{
    codec_free(&stack_request_schema, request);
}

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
