/* Judges a job's timing summaries for stragglers. */
#pragma once

#include "hub/jobs/job_query.h"
#include "job/straggler.h"

/* Appends slow.straggler for each straggler of each of the query's worlds. */
void slow_ranks_judge(const struct job_query *query, struct findings *out);

/* Records the slow nodes of a step that has ended, for the suspects. `script` has the reports of
 * the batch step if mpirun ran ranks there too. Call it inside a transaction. */
void slow_ranks_record(const struct step_reports *reports, const struct step_reports *script);
