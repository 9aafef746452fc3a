/* Requeues a job. */
#pragma once

#include "proto/slurm.h"

/* Requeues the job if Slurm still runs the run that `wanted` describes. Otherwise `result` has
 * `skipped` or `error`. */
void requeue_job(const struct slurm_job_record *wanted, struct slurm_result *result);
