/* Loads a job's running steps for a round of snapshots, without holding up the event loop. A large
 * step's reports are read in slices, and without their tasks, which are most of their size. */
#pragma once

#include "hub/jobs/job_query.h"

/* What is known of a job's large steps. Start it as {0}. */
struct step_outlines {
    struct step_outline {
        int64_t key;
        enum { OUTLINE_LOADING, OUTLINE_LOADED, OUTLINE_ENDED } state;
        struct report_cursor cursor;
        struct step_reports reports;
    } * at;
    size_t count;
};

/* Reads one more slice for the run that the query names. Returns true once none is left. */
bool step_outlines_prepare(struct step_outlines *outlines, struct job_query *query);

/* As job_query_load, but a large step's reports are borrowed from the outlines. One that has ended,
 * or has not been prepared, is left out. */
void step_outlines_load(const struct step_outlines *outlines, struct job_query *query);

/* Frees the reports, but remembers which steps have ended. */
void step_outlines_release(struct step_outlines *outlines);

/* Frees everything. */
void step_outlines_free(struct step_outlines *outlines);
