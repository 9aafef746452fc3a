/* Finds the GPUs that no step of a job has used. Only the hub can tell, since it knows the steps
 * that have ended. */
#pragma once

#include "hub/jobs/job_query.h"

/* Appends binding.gpu-idle where it applies, unless `out` already names the cause. It needs all of
 * the job's steps to be loaded. */
void idle_gpus_judge(const struct job_query *query, struct findings *out);
