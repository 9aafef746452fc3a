/* Jobs and steps as Slurm prints them: 123, 123.0, 123.batch, 123_4, 123_4.0, 123+1 and 123.0+1. */
#pragma once

#include "ipc/step.h"

/* A job, or some of its array tasks or steps. */
struct job_name {
    int64_t job;        /* or the array's */
    int64_t task, step; /* -1 for all */
};

/* Returns 0 or -EINVAL. */
int job_name_parse(struct job_name *name, const char *text);

/* The name as Slurm prints it. */
struct label job_name_text(const struct job_name *name);

/* The name that a step's owner knows it by. */
struct label step_name(const struct step *step);
