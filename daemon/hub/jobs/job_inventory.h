/* Records where job names succeed, and gathers the facts for inventory_hints.h. */
#pragma once

#include "hub/jobs/ending.h"
#include "hub/jobs/job_query.h"

/* Records what a step's ending says about its run's success. `job` is the id that it is filed
 * under, and `found` its verdict. */
void job_inventory_record(int64_t job, const struct step_reports *reports,
                          const struct findings *found, enum ending ending);

/* Appends the hints for the job's latest failure that a difference between nodes could explain. The
 * steps must have been judged. */
void job_inventory_hints(const struct job_query *query, struct findings *out);
