/* Gathers what job/performance.h needs from a job's steps. mpirun spreads one world over two. */
#pragma once

#include "hub/jobs/job_query.h"

/* The summary of one of the query's steps, or NULL if there is nothing to say. */
json_object *step_performance(const struct job_query *query, const struct queried_step *step);

/* The recent heat map of a running world of this job, as from waiting_map_make. */
char *step_performance_map(const struct job_query *query, int64_t job, const char *world,
                           int64_t most);
