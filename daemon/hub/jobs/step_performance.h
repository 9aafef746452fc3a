/* Gathers what job/performance.h needs from a job's steps. mpirun spreads one world over two. */
#pragma once

#include "hub/jobs/job_query.h"
#include "proto/reply_performance.h"

/* The summary of one of the query's steps, which may be empty. The caller frees it. */
struct performance step_performance(const struct job_query *query, const struct queried_step *step);

/* The recent heat map of a running world of this job, as from waiting_map_make. */
char *step_performance_map(const struct job_query *query, int64_t job, const char *world,
                           int64_t most);
