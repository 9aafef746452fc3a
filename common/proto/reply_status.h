/* The reply to GET /v1/status. */
#pragma once

#include "proto/reply.h"

/* One node, or with `fold` all those that are alike, whose names are then hostlists. */
struct node_row {
    char *name, *module, *health;
    bool drained, down, absent;
    char *reason; /* Slurm's, or NULL */
    bool would_drain, muted;
    struct names codes; /* of its findings */
    int64_t count;      /* of nodes; 0 unless folded */
};
DECLARE_TABLE(node_row)

/* What /v1/status, /v1/node and /v1/map all say of their nodes. */
struct status_summary {
    char *drain; /* the mode in rollcall.conf */
    struct findings findings;
};
DECLARE_TABLE(status_summary)

/* The whole reply. */
struct status_reply {
    struct {
        struct node_row *at;
        size_t count;
    } nodes;
    struct status_summary summary;
};
DECLARE_TABLE(status_reply)
