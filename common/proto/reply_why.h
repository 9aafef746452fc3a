/* The reply to GET /v1/why. */
#pragma once

#include "proto/reply.h"
#include "proto/reply_performance.h"

/* What some processes of a running step are doing: see observation.h. */
struct step_activity {
    char *state;
    int64_t duration;
    char *ranks, *nodes, *waits_in, *summary;
};

/* A list of them. */
struct activities {
    struct step_activity *at;
    size_t count;
};

/* One step of the job. */
struct why_step {
    char *id;
    int64_t restart;
    char *program, *kind, *state, *ending, *nodes;
    int64_t tasks, started;
    bool progress_watched;
    char *not_watched; /* the reason, or NULL */
    struct names node_events;
    bool has_node_events;
    struct performance performance;
    struct names ruled_out;
    struct activities activity;
    bool has_activity;
};
DECLARE_TABLE(why_step)

/* The tasks of a job array. */
struct why_array {
    int64_t started_count, troubled_count;
    char *troubled; /* NULL if the job is not an array */
};

/* The whole reply. */
struct why_reply {
    char *job, *user;
    int64_t step_count;
    struct why_array array;
    struct {
        struct why_step *at;
        size_t count;
    } steps;
    char *conclusion;
    bool all_clear;
    struct findings findings;
};
DECLARE_TABLE(why_reply)
