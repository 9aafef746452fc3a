#include "proto/reply_history.h"

/* clang-format off */
static const struct schema history_action_schema = SCHEMA(struct history_action,
    {MEMBER(history_action, NUMBER, id)},
    {MEMBER(history_action, NUMBER, time)},
    {MEMBER(history_action, TEXT, verb)},
    {MEMBER(history_action, TEXT, nodes)},
    {MEMBER(history_action, TEXT, code)},
    {MEMBER(history_action, TEXT, reason)},
    {MEMBER(history_action, TEXT, by)},
    {MEMBER(history_action, TEXT, outcome)},
    {MEMBER(history_action, TEXT, error)},
    {MEMBER(history_action, FLAG, dry_run)},
    {FIELD(NULL, STRUCT, struct history_action, jobs), .schema = &hit_jobs_schema},
    {MEMBER(history_action, FINDINGS, evidence)});

const struct schema history_reply_schema = SCHEMA(struct history_reply,
    {MEMBER(history_reply, LIST, actions), .schema = &history_action_schema},
    {MEMBER(history_reply, FINDINGS, findings)});
/* clang-format on */
