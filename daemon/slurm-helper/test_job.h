/* The job of a node's test: salloc, and then srun with the site's program. */
#pragma once

#include <pwd.h>

#include "proto/retest.h"

/* A job in progress. */
struct test_job {
    pid_t salloc;
    int gate, output; /* the program starts when a line is written to `gate` */
    struct buf text;  /* the end of the output */
};

/* Where and as whom it runs. */
struct test_job_setup {
    const struct retest_order *order;
    const struct passwd *user;
    const char *reservation, *partition;
    int64_t minutes, gpus;
};

/* Submits the job, and waits until Slurm has queued it. False if Slurm has not. */
bool test_job_submit(struct test_job *job, const struct test_job_setup *setup);

/* Waits until the job has the node. False if it ended or timed out first. */
bool test_job_await_start(struct test_job *job);

/* Starts the program and waits for it. Returns its exit status, or -ETIMEDOUT. */
int test_job_run(struct test_job *job, int64_t timeout);

/* The last lines of the output, as one line. The caller frees it. */
char *test_job_last_output(const struct test_job *job);

/* Ends salloc, if it still runs, and frees the job. */
void test_job_close(struct test_job *job);
