/* Finds a job for a request, loads its steps, and merges their findings. */
#pragma once

#include "hub/cluster/node_query.h"
#include "job/verdict.h"
#include "proto/job_name.h"

/* Start it as {0}. */
struct job_query {
    struct job_name name;
    int64_t uid, total;
    int64_t generation; /* its steps are those of this run, */
    int64_t submitted;  /* those with this submit time unless it is 0, */
    int64_t array_job;  /* and this array's later steps that have no submit time */
    bool id_reused;     /* the nodes now know another job by its id, so they are not asked */
    size_t count;
    struct queried_step {
        int64_t key;
        struct step_reports reports;
        struct findings findings;
    } steps[MAX_STEPS_SHOWN];
};

/* Names the latest run of the job, or of the caller's last for NULL, if the caller may see it.
 * Otherwise it has refused the request, or made it wait. `uid` is -1 for a job that is not known.
 * The request's body may give the time at which the caller `submitted` the job. */
bool job_query_begin(struct request *request, const char *job, struct job_query *job_query);

/* Names the latest run of the latest job with this id, whoever owns it. */
void job_query_begin_latest(int64_t job, struct job_query *job_query);

/* As job_query_begin, but takes all runs of the job and loads their steps. A job whose id Slurm has
 * since given to another is not known. False if it has refused the request, or made it wait. */
bool job_query_open(struct request *request, const char *job, struct job_query *job_query);
void job_query_load(struct job_query *job_query);

/* Fills each step's findings. */
void job_query_judge(struct job_query *job_query);

/* Appends the steps' findings, each once and with the name of its step. */
void job_query_collect(const struct job_query *job_query, struct findings *out);
void job_query_free(struct job_query *job_query);

/* Has the request wait for parts that are on their way. `over` if the steps are known to have
 * ended. */
bool job_query_wait(struct request *request, const struct job_query *job_query, bool over);

/* An order of this type about the steps that still run, and their nodes. It has `steps`, a list of
 * what steps_address sets. The caller drops it. */
json_object *job_query_command(const struct job_query *job_query, const char *type,
                               struct names *nodes);

/* Returns the answers of the nodes that still run the job's steps, to a command of this type. Until
 * they are in, it makes the request wait, or refuses it, and returns NULL. */
struct node_query *job_query_ask_nodes(struct request *request, const struct job_query *job_query,
                                       const char *type, int64_t limit);
