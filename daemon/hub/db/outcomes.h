/* How each run of a job ended, and the steps whose end is still to be judged. */
#pragma once

#include "hub/db/cursor.h"
#include "proto/step_report.h"

/* A step that has ended and is not in its job's outcome yet. */
struct ended_step {
    int64_t key, job;
    bool troubled;
};

/* A stored outcome. It borrows `nodes`, a hostlist. */
struct outcome_record {
    int64_t job, uid, started, array_job, submitted;
    uint64_t program; /* a hash of its name */
    int64_t ending;   /* an enum ending */
    const char *nodes;
};

/* Queues the step to be judged, or restarts its wait. */
void db_ended_step_add(int64_t key);

/* Fills `steps` with at most `most` that have waited for `delay`, and returns their number. */
size_t db_ended_steps_due(int64_t delay, struct ended_step *steps, size_t most);

/* Takes the step off the queue. */
void db_ended_step_remove(int64_t key);

/* Whether any step is queued. */
bool db_ended_steps_any(void);

/* Adds a step's ending to its run's outcome: the greater ending wins, and equal ones join their
 * nodes, which may be appended to `nodes`. */
void db_outcome_merge(int64_t job, const struct step *step, int64_t ending, struct names *nodes);

/* Calls `visit` for the next SLICE_ROWS outcomes, the latest first. Start `cursor` at the time
 * INT64_MAX. False at the end. */
bool db_outcomes_read(struct row_cursor *cursor,
                      void (*visit)(const struct outcome_record *outcome, void *context),
                      void *context);
