#include "proto/reply_binding.h"

/* clang-format off */
static const struct schema layout_row_schema = SCHEMA(struct layout_row,
    {MEMBER(layout_row, RANGES, ranks)},
    {MEMBER(layout_row, TEXT, cpus)},
    {MEMBER(layout_row, TEXT, map)},
    {MEMBER(layout_row, TEXT, gpus), .omit_default = true},
    {MEMBER(layout_row, FLAG, script), .omit_default = true},
    {MEMBER(layout_row, NUMBER, threads), .omit_default = true, .default_value = -1},
    {MEMBER(layout_row, NUMBER, busy), .omit_default = true, .default_value = -1},
    {MEMBER(layout_row, NUMBER, waited_percent), .omit_default = true, .default_value = -1});

static const struct schema node_layout_schema = SCHEMA(struct node_layout,
    {MEMBER(node_layout, TEXT, nodes)},
    {MEMBER(node_layout, LIST, rows), .schema = &layout_row_schema});

const struct schema layout_set_schema = SCHEMA(struct layout_set,
    {MEMBER(layout_set, LIST, layouts), .schema = &node_layout_schema});

static const struct schema binding_step_schema = SCHEMA(struct binding_step,
    {MEMBER(binding_step, TEXT, id)},
    {MEMBER(binding_step, TEXT, program)},
    {FIELD(NULL, STRUCT, struct binding_step, set), .schema = &layout_set_schema});

const struct schema binding_reply_schema = SCHEMA(struct binding_reply,
    {MEMBER(binding_reply, TEXT, job)},
    {MEMBER(binding_reply, LIST, steps), .schema = &binding_step_schema},
    {MEMBER(binding_reply, FINDINGS, findings)});
/* clang-format on */
