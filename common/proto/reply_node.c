#include "proto/reply_node.h"

/* clang-format off */
static const struct schema past_action_schema = SCHEMA(struct past_action,
    {MEMBER(past_action, TEXT, verb)},
    {MEMBER(past_action, FLAG, dry_run)},
    {FIELD(NULL, STRUCT, struct past_action, jobs), .schema = &hit_jobs_schema});

static const struct schema past_item_schema = SCHEMA(struct past_item,
    {MEMBER(past_item, NUMBER, time)},
    {MEMBER(past_item, TEXT, text)},
    {FIELD(NULL, STRUCT, struct past_item, action),
     .schema = &past_action_schema, .omit_default = true},
    {MEMBER(past_item, FINDINGS, findings)});

const struct schema node_reply_schema = SCHEMA(struct node_reply,
    {FIELD(NULL, STRUCT, struct node_reply, row), .schema = &node_row_schema},
    {MEMBER(node_reply, TEXT, version)},
    {MEMBER(node_reply, NUMBER, heard), .omit_default = true},
    {MEMBER(node_reply, NUMBER, returns), .omit_default = true},
    {MEMBER(node_reply, NUMBER, muted_until), .omit_default = true},
    {MEMBER(node_reply, LIST, checks), .schema = &check_summary_schema},
    {FIELD(NULL, STRUCT, struct node_reply, readings), .schema = &node_readings_schema},
    {MEMBER(node_reply, LIST, past), .schema = &past_item_schema},
    {FIELD(NULL, STRUCT, struct node_reply, summary), .schema = &status_summary_schema});
/* clang-format on */
