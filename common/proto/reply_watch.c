#include "proto/reply_watch.h"

/* clang-format off */
static const struct schema rank_group_schema = SCHEMA(struct rank_group,
    {MEMBER(rank_group, TEXT, ranks)},
    {MEMBER(rank_group, TEXT, state)},
    {MEMBER(rank_group, TEXT, text)});

const struct schema watched_world_schema = SCHEMA(struct watched_world,
    {MEMBER(watched_world, TEXT, name)},
    {MEMBER(watched_world, TEXT, step)},
    {MEMBER(watched_world, FLAG, tracked)},
    {MEMBER(watched_world, NUMBER, size)},
    {MEMBER(watched_world, TEXT, states)},
    {MEMBER(watched_world, LIST, groups), .schema = &rank_group_schema},
    {MEMBER(watched_world, TEXT, waiting), .omit_default = true});

const struct schema watch_reply_schema = SCHEMA(struct watch_reply,
    {MEMBER(watch_reply, TEXT, job)},
    {MEMBER(watch_reply, FLAG, running)},
    {MEMBER(watch_reply, TEXT, silent)},
    {MEMBER(watch_reply, LIST, worlds), .schema = &watched_world_schema},
    {MEMBER(watch_reply, FINDINGS, findings)},
    {MEMBER(watch_reply, NUMBER, refresh_after), .omit_default = true, AT_LEAST(0), .limit = 3600});
/* clang-format on */
