/* Computes the report. It is a pure function of facts and a time. */
#pragma once

#include "hub/db/report_rows.h"
#include "hub/policy/blame.h"
#include "proto/cluster_report.h"

/* A job that has ended. It owns `nodes`, a hostlist. */
struct job_start {
    int64_t time;
    char *nodes;
    bool failed;
};

/* All that a report is made from. It borrows the first three members, and owns the rest. */
struct report_facts {
    const struct cluster *cluster;
    const struct config *config;
    const struct blames *blames;
    int64_t since, now;
    struct findings site;           /* on the cluster as a whole, and on the hub */
    struct findings suspects;       /* each with the evidence "named" */
    struct history_entries history; /* all of it, since a drain may be of any age */
    struct job_hits hits;           /* of the period */
    struct {
        struct job_start *at;
        size_t count;
    } starts;             /* needed only if the history has a dry run */
    int64_t starts_since; /* `starts` has all jobs from this time on */
};

/* Fills in a zeroed report. `name_user` gives a user's name. It reorders facts->hits. */
void report_compute(struct report_facts *facts, struct label (*name_user)(uid_t uid),
                    struct cluster_report *report);

/* Frees what the facts own. */
void report_facts_free(struct report_facts *facts);
