/* The reply to GET /v1/report: what waits for a person, and what happened in a period. */
#pragma once

#include "base/text.h"
#include "proto/codec.h"

#define MAX_REPORT_JOBS 10000    /* the latest */
#define MAX_REPORT_ITEMS 1000    /* in each other list */
#define MAX_REPORT_STARTS 100000 /* the latest jobs, which are compared with a dry run's drains */
#define REPORT_DEADLINE (20 * SECOND)
#define REPORT_LINES 24
#define REPORT_COLUMNS 120

/* The nodes that share a code. Each list of the report uses some of the members. */
struct report_row {
    char *code; /* NULL in a mute of all findings */
    char *nodes;
    int64_t count;        /* of nodes */
    int64_t times;        /* how often any of them came back */
    int64_t longest;      /* the longest that one was out */
    int64_t until;        /* when the mute ends */
    int64_t node_seconds; /* out of service during the period */
    bool dry_run;
};

/* A list that owns its rows. */
struct report_rows {
    struct report_row *at;
    size_t count;
};

/* One run of a job that a fault hit. */
struct report_job {
    char *job; /* as Slurm prints it: 123 or 123_4 */
    char *user, *nodes;
    char *code;   /* of the first fault that hit it */
    int64_t time; /* when the hub learned of that fault */
    bool requeued;
};

/* What draining would have done during the period. */
struct report_dry_run {
    char *nodes;
    int64_t count, node_seconds;
    int64_t jobs, failed_jobs; /* ended jobs that started on a node that would have been drained */
    int64_t jobs_since;        /* later than the period's start if it had too many jobs */
};

/* The report. It owns all that it points to. Start it as {0}. */
struct cluster_report {
    int64_t since, until;
    char *drain; /* the mode, as in the config */
    struct findings waiting;
    struct report_rows returned;
    char *returning; /* nodes that are out, but pass, reboot or are being tested; or NULL */
    struct findings suspects;
    int64_t older_suspects;
    struct report_rows mutes;
    struct {
        struct report_job *at;
        size_t count;
    } jobs;
    int64_t job_count, requeued_count;
    struct report_rows lost;
    int64_t node_seconds; /* of the rows of `lost` that are not a dry run's */
    struct report_dry_run dry_run;
    struct findings findings; /* `waiting`, and then `suspects` */
};

/* The report's field table. */
extern const struct schema cluster_report_schema;

/* Frees the report and leaves it empty. */
void cluster_report_free(struct cluster_report *report);

/* Appends the report as at most REPORT_LINES lines of REPORT_COLUMNS bytes, in local time. */
void cluster_report_render(const struct cluster_report *report, struct buf *out);

/* A hostlist of `count` nodes, cut short if it is long: "n[1,3,5,... (812 nodes)". */
struct label report_short_nodes(const char *nodes, int64_t count);
