/* Where and when each user's job names last succeeded. `job` is the id that a step is filed under.
 */
#pragma once

#include "ipc/step.h"

/* A run that succeeded. */
struct success {
    int64_t job;
    int64_t time; /* at which its nodes' inventory counts */
    char *nodes;  /* a hostlist */
};

/* Records that the step's run has succeeded, unless one of its steps has failed. Only the latest
 * few runs of a name are kept. */
void db_success_add(const struct step *step, const char *name, const struct success *success);

/* Records that a step of the run has failed, so that the run is no success. */
void db_success_exclude(int64_t job, const struct step *step);

/* Finds the user's latest success of this name before a time. The caller frees its `nodes`. */
bool db_success_find(int64_t uid, const char *name, int64_t before, struct success *success);

/* Deletes at most `most` runs that are older than this time, or beyond the table's limit. */
void db_successes_prune(int64_t before, int64_t most);
