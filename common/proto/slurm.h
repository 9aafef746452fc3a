/* The conversation between the hub and rollcall-slurm: a request on the helper's standard input,
 * and a reply on its standard output. */
#pragma once

#include "proto/codec.h"
#include "proto/verb.h"

/* Applies one action to some nodes. */
struct slurm_update {
    enum verb verb;
    char *nodes, *reason;
    bool by_admin;
};

/* What came of one update. `done` and `skipped` are hostlists. */
struct slurm_result {
    char *done, *skipped, *error;
};

/* slurmctld's own times of the latest change to each part of the view; 0 to load it regardless. */
struct slurm_versions {
    int64_t nodes, partitions, config;
    int64_t commands; /* not a time, but a digest of its counts of admins' commands */
};

/* A job as Slurm has it now. A request gives only `job`. */
struct slurm_job_record {
    int64_t job, uid, submitted;
    bool never_ran;
    /* Of the one record that has this id, in an array or a heterogeneous job. */
    bool running;     /* or suspended */
    bool may_requeue; /* it is a batch job without --no-requeue */
    int64_t started, restarts;
    char *required_nodes;
};

/* A list of jobs. */
struct slurm_job_records {
    struct slurm_job_record *at;
    size_t count;
};

/* Consecutive nodes that are in the same state. */
struct slurm_nodes {
    char *names; /* a hostlist */
    bool drained, down, absent, maintenance, suspended, powered_down;
    bool ours; /* the reason is Rollcall's */
    bool busy; /* it runs a job; known only if `ours` */
    char *reason, *gres;
    int64_t cpus, real_memory;
};

/* The NodeName of a host that has another name. */
struct slurm_host {
    char *host, *node;
};

/* A partition, with its nodes as a hostlist. */
struct slurm_partition {
    char *name, *nodes;
};

/* The cluster as Slurm sees it, in three parts. A reply has only those that have changed. */
struct slurm_view {
    struct slurm_node_list {
        bool present;
        struct {
            struct slurm_nodes *at;
            size_t count;
        } runs;
        struct {
            struct slurm_host *at; /* sorted by slurm_view_merge */
            size_t count;
        } hosts;
    } nodes;
    struct slurm_partitions {
        struct slurm_partition *at;
        size_t count;
        bool present;
    } partitions;
    struct slurm_settings {
        bool present;
        bool job_scripts; /* there is a Prolog or an Epilog */
        char *slurmd_log; /* SlurmdLogFile */
        struct slurm_visibility {
            bool jobs, nodes, events;
        } public; /* what PrivateData lets every user see */
    } settings;
};

/* Either asks for `jobs`, or requeues jobs, or applies `updates` and then asks for the view. */
struct slurm_request {
    struct slurm_job_records jobs;
    struct slurm_job_records requeue; /* as an earlier reply gave them; each gets a result */
    struct {
        struct slurm_update *at;
        size_t count;
    } updates;
    struct slurm_versions known;
    bool commands_first; /* load nothing unless `commands` has changed */
    bool nodes_first;    /* load the other parts only if the nodes have changed */
};

/* The helper's reply. */
struct slurm_reply {
    struct slurm_job_records jobs; /* those that Slurm has */
    struct {
        struct slurm_result *at; /* one for each update */
        size_t count;
    } results;
    struct slurm_versions versions;
    int64_t started; /* when slurmctld did; 0 unless the view has the settings */
    struct slurm_view view;
};

/* The tables of the structs above. */
extern const struct schema slurm_request_schema, slurm_reply_schema, slurm_view_schema;

/* Moves the parts that `update` has into `view`. Returns whether any differs from before. */
bool slurm_view_merge(struct slurm_view *view, struct slurm_view *update);

/* The NodeName of a host in a merged view, or NULL if it has no other name. */
const char *slurm_view_node_of(const struct slurm_view *view, const char *host);

/* The host name of a node. */
const char *slurm_view_host_of(const struct slurm_view *view, const char *node);

/* Frees a reply. */
void slurm_reply_free(struct slurm_reply *reply);
