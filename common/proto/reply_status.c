#include "proto/reply_status.h"

/* clang-format off */
const struct schema node_row_schema = SCHEMA(struct node_row,
    {MEMBER(node_row, TEXT, name)},
    {MEMBER(node_row, TEXT, module)},
    {MEMBER(node_row, TEXT, health)},
    {MEMBER(node_row, FLAG, drained)},
    {MEMBER(node_row, FLAG, down)},
    {MEMBER(node_row, FLAG, absent)},
    {MEMBER(node_row, TEXT, reason)},
    {MEMBER(node_row, FLAG, would_drain)},
    {MEMBER(node_row, FLAG, muted)},
    {MEMBER(node_row, NAMES, codes)},
    {MEMBER(node_row, NUMBER, count), .omit_default = true});

const struct schema status_summary_schema = SCHEMA(struct status_summary,
    {MEMBER(status_summary, TEXT, drain)},
    {MEMBER(status_summary, FINDINGS, findings)});

const struct schema status_reply_schema = SCHEMA(struct status_reply,
    {MEMBER(status_reply, LIST, nodes), .schema = &node_row_schema},
    {FIELD(NULL, STRUCT, struct status_reply, summary), .schema = &status_summary_schema});
/* clang-format on */
