/* The reply to GET /v1/doctor. */
#pragma once

#include "proto/reply.h"

/* What the hub knows of the nodes. Each text is a hostlist, which may be empty. */
struct doctor_nodes {
    char *never_reported, *silent, *bad_config, *other_version, *clocks_off, *in_no_module,
        *not_in_slurm;
    int64_t clocks_off_by, reporting_count, away_count, module_count;
    struct names unused_blocks; /* a warning for each */
};

/* The whole reply. */
struct doctor_reply {
    char *version, *host;
    int64_t uid;
    char *user;
    int64_t clock;
    char *drain;
    bool webhook_exposed;
    char *node; /* the caller's host as Slurm names it, or NULL */
    bool node_silent, private;
    int64_t node_count;
    struct doctor_nodes nodes; /* empty if `private` */
    struct findings findings;
};
DECLARE_TABLE(doctor_reply)
