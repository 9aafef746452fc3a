/* Steps, their nodes' reports, and their notes. A step's key is
 * its row. Notes are findings about a step that come from none of its reports. */
#pragma once

#include "proto/job_name.h"
#include "proto/step_report.h"

/* So many of a job's latest steps are always selected: they show whether it hangs or carries on. */
#define RECENT_STEPS 8

/* Selects the steps of one user's job. */
struct step_filter {
    struct job_name name;
    int64_t uid;
    int64_t generation; /* the steps of this run, */
    int64_t submitted;  /* those with this submit time unless it is 0, */
    int64_t array_job;  /* and this array's later steps that have no submit time */
};

/* Updates the step's row, and returns its key, or 0 if it has none. `troubled` is also set if an
 * earlier report was, or if `builds`, a digest of build ids, differs from an earlier report's. */
int64_t db_step_update(const struct step *step, int64_t builds, bool *troubled);

/* Adds a row for the step, and returns its key. */
int64_t db_step_insert(const struct step *step, int64_t builds, bool troubled);

/* Records the job id of a later component of a heterogeneous step. */
void db_step_add_component(int64_t key, int64_t job);

/* The key of the batch step of this step's job, or 0. */
int64_t db_step_batch_key(const struct step *step);

/* The name of one node that has reported the step, which the caller frees, or NULL. */
char *db_step_any_node(int64_t key);

/* Fills `keys` in order of start, and returns their number. `total` gets the number that match: if
 * they are too many, the RECENT_STEPS latest are taken, then the troubled, and then by recency. */
size_t db_steps_select(const struct step_filter *filter, int64_t keys[MAX_STEPS_SHOWN],
                       int64_t *total);

/* Adds the indexes of the tasks of the filter's array, and of those that have a troubled step. */
void db_array_tasks(const struct step_filter *filter, struct ranges *started,
                    struct ranges *troubled);

/* Fills `keys` with the steps of one task for each of the commonest kinds of trouble in the
 * filter's array, and returns their number. */
size_t db_array_examples(const struct step_filter *filter, int64_t keys[MAX_STEPS_SHOWN]);

/* Appends the step's notes. */
void db_step_load_notes(int64_t key, struct findings *notes);

/* Replaces the step's notes with this subject, which may be NULL. */
void db_step_set_notes(int64_t key, const char *subject, const struct findings *findings);

/* Stores the text of a node's report of the step, in place of its last one. */
void db_report_store(int64_t key, const char *world, const char *node, const char *text);

/* Appends the findings of a node's stored report. */
void db_report_load_findings(int64_t key, const char *world, const char *node,
                             struct findings *out);

/* Appends the step's reports in no order, except those of nodes for which `skip`, if set, is true.
 */
void db_reports_load_except(int64_t key, bool (*skip)(const char *node, void *context),
                            void *context, struct step_reports *reports);

/* The last report that was read. Start it as {0}; the caller frees its texts. */
struct report_cursor {
    char *world, *node;
};

/* Appends the step's next reports, at most `most`. Without `with_tasks` they lack what is
 * about single tasks. Returns whether there may be more. */
bool db_reports_load_slice(int64_t key, struct report_cursor *cursor, int64_t most, bool with_tasks,
                           struct step_reports *reports);

/* Whether the step has at least this many reports. */
bool db_step_has_reports(int64_t key, int64_t least);

/* Whether some node has reported the step, but not its end. */
bool db_step_runs_on_some_node(int64_t key);
