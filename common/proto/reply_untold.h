/* POST /v1/untold, and its reply. */
#pragma once

#include "proto/reply.h"
#include "proto/reply_performance.h"

/* The options of `rollcall untold`, whose help describes them. A text may be NULL. */
struct untold_request {
    char *job;
    int64_t submitted;
    char *allocation, *partition, *absent, *present, *nodes, *nested, *srun, *holder, *resource;
    int64_t waited;
    bool report;
};
DECLARE_TABLE(untold_request)

/* What the job's output has not shown. */
struct untold_reply {
    struct performance performance;
    struct findings findings;
};
DECLARE_TABLE(untold_reply)
