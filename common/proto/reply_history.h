/* The reply to GET /v1/history, and to each POST that takes an action. */
#pragma once

#include "proto/hit_jobs.h"
#include "proto/reply.h"

/* One entry of the history. */
struct history_action {
    int64_t id, time;
    char *verb, *nodes, *code, *reason, *by, *outcome, *error;
    bool dry_run;
    struct hit_jobs jobs;
    struct findings evidence;
};

/* The whole reply. */
struct history_reply {
    struct {
        struct history_action *at;
        size_t count;
    } actions; /* the oldest first */
    struct findings findings;
};
DECLARE_TABLE(history_reply)
