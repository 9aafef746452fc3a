/* The reply to GET /v1/suspects. */
#pragma once

#include "proto/reply.h"

/* The result of a search. */
struct suspects_reply {
    int64_t jobs, failed; /* on record, in the whole cluster */
    struct findings findings;
};
DECLARE_TABLE(suspects_reply)
