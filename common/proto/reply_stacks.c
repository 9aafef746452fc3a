#include "proto/reply_stacks.h"

/* clang-format off */
const struct schema stack_row_schema = SCHEMA(struct stack_row,
    {MEMBER(stack_row, NUMBER, depth), .default_value = -1},
    {MEMBER(stack_row, TEXT, function)},
    {MEMBER(stack_row, TEXT, object), .omit_default = true},
    {MEMBER(stack_row, TEXT, file), .omit_default = true},
    {MEMBER(stack_row, NUMBER, line), .omit_default = true, .default_value = -1},
    {MEMBER(stack_row, TEXT, ranks)},
    {MEMBER(stack_row, NUMBER, count)});

const struct schema stack_run_schema = SCHEMA(struct stack_run,
    {MEMBER(stack_run, TEXT, launcher)},
    {MEMBER(stack_run, NAMES, steps)},
    {MEMBER(stack_run, TEXT, program)},
    {MEMBER(stack_run, TEXT, ranks)},
    {MEMBER(stack_run, NUMBER, count)},
    {MEMBER(stack_run, FLAG, cut)},
    {MEMBER(stack_run, LIST, frames), .schema = &stack_row_schema},
    {MEMBER(stack_run, TEXT, run), .omit_default = true},
    {MEMBER(stack_run, TEXT, nodes), .omit_default = true});

const struct schema node_stacks_schema = SCHEMA(struct node_stacks,
    {MEMBER(node_stacks, TEXT, node), .omit_default = true},
    {MEMBER(node_stacks, LIST, runs), .schema = &stack_run_schema});

static const struct schema odd_stack_schema = SCHEMA(struct odd_stack,
    {MEMBER(odd_stack, TEXT, ranks)},
    {MEMBER(odd_stack, NUMBER, count)},
    {MEMBER(odd_stack, TEXT, in)},
    {MEMBER(odd_stack, TEXT, others_in)},
    {MEMBER(odd_stack, TEXT, step)},
    {MEMBER(odd_stack, TEXT, nodes)},
    {FIELD(NULL, SOURCE, struct odd_stack, source)});

static const struct schema stack_trouble_schema = SCHEMA(struct stack_trouble,
    {MEMBER(stack_trouble, TEXT, nodes)},
    {MEMBER(stack_trouble, TEXT, error)});

const struct schema stacks_reply_schema = SCHEMA(struct stacks_reply,
    {MEMBER(stacks_reply, TEXT, job)},
    {MEMBER(stacks_reply, LIST, runs), .schema = &stack_run_schema},
    {MEMBER(stacks_reply, LIST, odd_stacks), .schema = &odd_stack_schema},
    {MEMBER(stacks_reply, TEXT, silent)},
    {MEMBER(stacks_reply, LIST, troubles), .schema = &stack_trouble_schema},
    {MEMBER(stacks_reply, FINDINGS, findings)});
/* clang-format on */
