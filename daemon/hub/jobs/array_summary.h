/* Summarizes a job array, whose thousands of steps cannot all be loaded. */
#pragma once

#include "base/ranges.h"
#include "hub/jobs/job_query.h"

/* The indexes of an array's tasks. Start it as {0}. */
struct array_summary {
    struct ranges started;
    struct ranges troubled; /* those with a failure or a warning */
};

/* Fills the summary. If the query could not load all steps and some are troubled, it replaces its
 * steps with those of one task for each kind of trouble. */
void array_summarize(struct job_query *query, struct array_summary *summary);

/* Frees both sets. */
void array_summary_free(struct array_summary *summary);
