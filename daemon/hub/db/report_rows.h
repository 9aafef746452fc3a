/* What the report reads and keeps. The long tables are read in slices, between which the event loop
 * runs. */
#pragma once

#include "finding/finding.h"
#include "hub/db/cursor.h"

/* An entry of the history, without its evidence. It owns its texts, which may be NULL. */
struct history_entry {
    int64_t time;
    char *verb, *nodes, *code, *reason, *error;
    bool dry_run, failed;
};

/* A list of them, the oldest first. */
struct history_entries {
    struct history_entry *at;
    size_t count;
};

/* A fault that hit a run of a job on one node. It owns its texts. */
struct job_hit {
    int64_t job, uid, generation, array_job, array_task, time;
    char *node, *code;
    bool requeued;
};

/* A list of them. */
struct job_hits {
    struct job_hit *at;
    size_t count;
};

/* Appends the done and failed entries among the next SLICE_ROWS after the id `*last`, and moves
 * that on. False at the end. */
bool db_report_read_history(int64_t *last, struct history_entries *out);

/* Appends the hits that affected a job among the next SLICE_ROWS, the oldest first. Start `cursor`
 * at the first time that is wanted. False at the end. */
bool db_report_read_hits(struct row_cursor *cursor, struct job_hits *out);

/* Replaces the stored suspects. One that was stored already keeps the time when it was first named.
 * Call it inside a transaction. */
void db_suspects_store(const struct findings *suspects, int64_t now);

/* Appends the stored suspects, each with the evidence "named": when it was first named. */
void db_suspects_load(struct findings *out);

/* The end of the period of the latest daily report, or 0. */
int64_t db_daily_report_time(void);

/* Records it. Call it inside a transaction. */
void db_daily_report_set_time(int64_t time);
