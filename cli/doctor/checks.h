/* What the doctor's checks share. doctor.c has their table and the local ones, plugin.c checks
 * plugstack.conf, and cluster.c checks the hub and what it knows. */
#pragma once

#include "cli/doctor/slurm_conf.h"
#include "cli/lib/hub.h"
#include "proto/reply_doctor.h"

/* What the checks so far have learnt, and the result of the current one. */
struct doctor {
    struct config config; /* the defaults if the file is unusable */
    char host[MAX_HOST_NAME + 1];
    bool can_sign, uses_auth_slurm;

    bool has_hub;
    struct doctor_reply hub; /* its answer; zeroed without one */
    int64_t asked, answered; /* on the wall clock */

    /* Of the current check. */
    struct findings findings;
    struct buf detail;
    bool skipped, unknown;
};

/* Marks the current check as skipped, and appends to its detail. */
void doctor_skip(struct doctor *doctor, const char *why);

/* Marks the current check's result as unknown, and appends to its detail. */
void doctor_unknown(struct doctor *doctor, const char *why);

/* Whether Slurm runs jobs on this machine. */
bool doctor_is_node(const struct doctor *doctor);

/* Whether the hub belongs on this machine. */
bool doctor_is_head(const struct doctor *doctor);

/* Checks that auth/slurm or munge identifies users here. */
void examine_credentials(struct doctor *doctor);

/* Checks that plugstack.conf names one plugin that this Slurm can load. */
void examine_plugin(struct doctor *doctor);

/* Checks the trackers that this plugin loads, if this is a node that has them on. */
void examine_trackers(struct doctor *doctor, const char *plugin);

/* Checks that the hub answers, and keeps its reply for the checks below. */
void examine_hub(struct doctor *doctor);

/* Checks that Slurm lets the hub's user drain nodes. */
void examine_draining(struct doctor *doctor);

/* Compares this machine's clock and the nodes' with the hub's. */
void examine_clocks(struct doctor *doctor);

/* Compares the configured modules with Slurm's nodes. */
void examine_modules(struct doctor *doctor);

/* Checks that every node's daemon reports. */
void examine_nodes(struct doctor *doctor);
