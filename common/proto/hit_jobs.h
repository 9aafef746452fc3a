/* The jobs that a fault hit, as replies and notifications name them. */
#pragma once

#include "proto/codec.h"

#define MAX_JOBS_LISTED 100 /* in JSON, for one action */
#define MAX_JOBS_IN_LINE 10 /* in text */

/* One job, or one task of an array. It owns its texts. */
struct hit_job {
    char *job; /* as Slurm prints it: 123 or 123_4 */
    char *user;
    char *nodes; /* where it was hit */
    char *code;  /* of the first fault that hit it */
    int64_t uid;
    int64_t time;  /* when the hub learned of that fault */
    bool affected; /* false if all that failed is GPUs that it did not hold */
};

/* The first few of them, and how many there are. Start it as {0}. */
struct hit_jobs {
    struct {
        struct hit_job *at;
        size_t count;
    } named;
    int64_t total;
};

/* Its members are "jobs" and "job_count". */
extern const struct schema hit_jobs_schema;

/* Frees the jobs and leaves an empty list. */
void hit_jobs_free(struct hit_jobs *jobs);

/* Appends "job 7 (ann)" or "jobs 7, 9_2 (ann), 12 (bob) and 3 more", with at most `most` names. */
void hit_jobs_describe(const struct hit_jobs *jobs, size_t most, struct buf *out);
