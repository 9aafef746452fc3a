#include "proto/reply_suspects.h"

/* clang-format off */
const struct schema suspects_reply_schema = SCHEMA(struct suspects_reply,
    {MEMBER(suspects_reply, NUMBER, jobs)},
    {MEMBER(suspects_reply, NUMBER, failed)},
    {MEMBER(suspects_reply, FINDINGS, findings)});
/* clang-format on */
