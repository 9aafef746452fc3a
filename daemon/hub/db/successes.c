#include "hub/db/successes.h"

#include "hub/db/store.h"

/* More than one, so that a failed job can be asked about after later ones have succeeded. */
#define RUNS_PER_NAME 8
#define MAX_RUNS 250000

static int64_t hash_of(const char *name)
{
    return (int64_t)text_hash(TEXT_HASH_START, name, strlen(name));
}

void db_success_add(const struct step *step, const char *name, const struct success *success)
{
    store_run(&database,
              "INSERT INTO success VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)"
              " ON CONFLICT DO UPDATE SET name = ?5, time = ?6, nodes = ?7"
              " WHERE nodes IS NOT NULL AND time <= ?6",
              NUMBER(success->job), NUMBER(step->uid), NUMBER(step->generation),
              NUMBER(step->restart), NUMBER(hash_of(name)), NUMBER(success->time),
              TEXT(success->nodes));
    store_run(&database,
              "DELETE FROM success WHERE rowid = (SELECT rowid FROM success"
              " WHERE uid = ? AND name = ? AND nodes IS NOT NULL"
              " ORDER BY time DESC LIMIT 1 OFFSET ?)",
              NUMBER(step->uid), NUMBER(hash_of(name)), NUMBER(RUNS_PER_NAME));
}

void db_success_exclude(int64_t job, const struct step *step)
{
    store_run(&database,
              "INSERT INTO success VALUES (?, ?, ?, ?, 0, ?, NULL)"
              " ON CONFLICT DO UPDATE SET nodes = NULL",
              NUMBER(job), NUMBER(step->uid), NUMBER(step->generation), NUMBER(step->restart),
              NUMBER(step->started));
}

bool db_success_find(int64_t uid, const char *name, int64_t before, struct success *success)
{
    store_each (row, &database,
                "SELECT job, time, nodes FROM success WHERE uid = ? AND name = ? AND time < ?"
                " AND nodes IS NOT NULL ORDER BY time DESC LIMIT 1",
                NUMBER(uid), NUMBER(hash_of(name)), NUMBER(before)) {
        *success = (struct success){row_number(row, 0), row_number(row, 1),
                                    xstrdup(text_or(row_text(row, 2), ""))};
        return true;
    }
    return false;
}

void db_successes_prune(int64_t before, int64_t most)
{
    /* The rows are counted only if their ids leave room for too many. */
    int64_t span = store_number(
        &database, 0, "SELECT (SELECT max(rowid) FROM success) - (SELECT min(rowid) FROM success)",
        {0});
    int64_t excess =
        span < MAX_RUNS
            ? 0
            : store_number(&database, 0, "SELECT count(*) FROM success", {0}) - MAX_RUNS;
    store_run(&database,
              "DELETE FROM success WHERE rowid IN"
              " (SELECT rowid FROM success WHERE time < ? ORDER BY time LIMIT ?)",
              NUMBER(excess > 0 ? INT64_MAX : before),
              NUMBER(excess > 0 ? min64(excess, most) : most));
}
