#include "proto/reply_why.h"

/* clang-format off */
static const struct schema step_activity_schema = SCHEMA(struct step_activity,
    {MEMBER(step_activity, TEXT, state)},
    {MEMBER(step_activity, NUMBER, duration)},
    {MEMBER(step_activity, TEXT, ranks)},
    {MEMBER(step_activity, TEXT, nodes)},
    {MEMBER(step_activity, TEXT, waits_in)},
    {MEMBER(step_activity, TEXT, summary)});

const struct schema why_step_schema = SCHEMA(struct why_step,
    {MEMBER(why_step, TEXT, id)},
    {MEMBER(why_step, NUMBER, restart)},
    {MEMBER(why_step, TEXT, program)},
    {MEMBER(why_step, TEXT, kind)},
    {MEMBER(why_step, TEXT, state)},
    {MEMBER(why_step, TEXT, ending)},
    {MEMBER(why_step, TEXT, nodes)},
    {MEMBER(why_step, NUMBER, tasks)},
    {MEMBER(why_step, NUMBER, started)},
    {MEMBER(why_step, FLAG, progress_watched)},
    {MEMBER(why_step, TEXT, not_watched), .omit_default = true},
    {MEMBER(why_step, NAMES, node_events)},
    {FIELD("node_events", PRESENT, struct why_step, has_node_events)},
    {MEMBER(why_step, STRUCT, performance), .schema = &performance_schema, .omit_default = true},
    {MEMBER(why_step, NAMES, ruled_out)},
    {MEMBER(why_step, LIST, activity), .schema = &step_activity_schema},
    {FIELD("activity", PRESENT, struct why_step, has_activity)});

static const struct schema why_array_schema = SCHEMA(struct why_array,
    {MEMBER(why_array, NUMBER, started_count)},
    {MEMBER(why_array, NUMBER, troubled_count)},
    {MEMBER(why_array, TEXT, troubled)});

const struct schema why_reply_schema = SCHEMA(struct why_reply,
    {MEMBER(why_reply, TEXT, job)},
    {MEMBER(why_reply, TEXT, user)},
    {MEMBER(why_reply, NUMBER, step_count)},
    {MEMBER(why_reply, STRUCT, array), .schema = &why_array_schema, .omit_default = true},
    {MEMBER(why_reply, LIST, steps), .schema = &why_step_schema},
    {MEMBER(why_reply, TEXT, conclusion)},
    {MEMBER(why_reply, FLAG, all_clear)},
    {MEMBER(why_reply, FINDINGS, findings)});
/* clang-format on */
