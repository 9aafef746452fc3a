/* The reply to GET /v1/node. */
#pragma once

#include "proto/hit_jobs.h"
#include "proto/reply.h"
#include "proto/reply_status.h"
#include "proto/report.h"

/* What only an action has in a node's past. */
struct past_action {
    char *verb; /* NULL for a change of health or a note */
    bool dry_run;
    struct hit_jobs jobs;
};

/* A change of health, a note or an action. */
struct past_item {
    int64_t time;
    char *text;
    struct past_action action;
    struct findings findings;
};

/* A list of them. */
struct past_items {
    struct past_item *at;
    size_t count;
};

/* The whole reply. */
struct node_reply {
    struct node_row row;
    char *version;
    int64_t heard, returns, muted_until; /* 0 if there is no such time */
    struct {
        struct check_summary *at;
        size_t count;
    } checks;
    struct node_readings readings;
    struct past_items past; /* the oldest first */
    struct status_summary summary;
};
DECLARE_TABLE(node_reply)
