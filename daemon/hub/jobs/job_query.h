/* Finds a job for a request, loads its steps, and merges their findings. */
#pragma once

#include "hub/cluster/node_query.h"
#include "hub/db/steps.h"
#include "job/verdict.h"
#include "proto/command.h"
#include "proto/job_name.h"

/* A job, and those of its steps that are loaded. Start it as {0}. */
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

/* Loops over the loaded steps. */
#define job_query_each(step, query)                                                                \
    for (__typeof__((query)->steps[0]) *(step) = (query)->steps;                                   \
         (step) < (query)->steps + (query)->count; (step)++)

/* Names the latest run of the job, or of the caller's last for NULL, if the caller may see it.
 * Otherwise it has refused the request, or made it wait. `uid` is -1 for a job that is not known.
 * The request's body may give the time at which the caller `submitted` the job. */
bool job_query_begin(struct request *request, const char *job, struct job_query *query);

/* Names the latest run of the latest job with this id, whoever owns it. */
void job_query_begin_latest(int64_t job, struct job_query *query);

/* As job_query_begin, but takes all runs of the job and loads their steps. A job whose id Slurm has
 * since given to another is not known. False if it has refused the request, or made it wait. */
bool job_query_open(struct request *request, const char *job, struct job_query *query);

/* Whether the query names a whole array, and not one of its tasks or steps. */
bool job_query_is_array(const struct job_query *query);

/* Selects the steps of the job that has been named. */
struct step_filter job_query_filter(const struct job_query *query);

/* Replaces the loaded steps with these, which are at most MAX_STEPS_SHOWN. */
void job_query_load_steps(struct job_query *query, const int64_t *keys, size_t count);

/* How often the job had been requeued when this step started. */
int64_t job_query_restart(const struct queried_step *step);

/* Loads the steps of the job that has been named. */
void job_query_load(struct job_query *query);

/* Fills each step's findings. */
void job_query_judge(struct job_query *query);

/* Appends the steps' findings, each once for a run, and with the name of its step. */
void job_query_collect(const struct job_query *query, struct findings *out);

/* Begins each collected finding with its array task and its run, where the query has several. */
void job_query_label(const struct job_query *query, struct findings *findings);

/* Frees the steps' reports and findings. */
void job_query_free(struct job_query *query);

/* Makes the request wait for outstanding reports. `over` if the steps are known to have ended. */
bool job_query_wait(struct request *request, const struct job_query *query, bool over);

/* Adds the steps that still run to the command's `steps`, and appends their nodes. */
void job_query_address(const struct job_query *query, struct node_command *command,
                       struct names *nodes);

/* Returns the answers of the nodes that still run the job's steps, to a command of this type. Until
 * they are in, it makes the request wait, or refuses it, and returns NULL. */
struct node_query *job_query_ask_nodes(struct request *request, const struct job_query *query,
                                       enum command_type type, int64_t limit);
