#include "hub/db/report_rows.h"

#include "base/text.h"
#include "hub/db/store.h"

static char *copy_column(sqlite3_stmt *row, int column)
{
    return text_copy(row_text(row, column));
}

bool db_report_read_history(int64_t *last, struct history_entries *out)
{
    size_t count = 0;
    store_each (row, &database,
                "SELECT id, time, verb, nodes, code, reason, error, dry_run, outcome FROM action"
                " WHERE id > ? ORDER BY id LIMIT ?",
                NUMBER(*last), NUMBER(SLICE_ROWS)) {
        bool failed = text_equal(row_text(row, 8), "failed");
        count++;
        *last = row_number(row, 0);
        if (failed || text_equal(row_text(row, 8), "done"))
            *array_push(out) = (struct history_entry){
                row_number(row, 1),  copy_column(row, 2), copy_column(row, 3), copy_column(row, 4),
                copy_column(row, 5), copy_column(row, 6), row_number(row, 7),  failed};
    }
    return count == SLICE_ROWS;
}

bool db_report_read_hits(struct row_cursor *cursor, struct job_hits *out)
{
    size_t count = 0;
    store_each (row, &database,
                "SELECT rowid, time, affected AND code != ?, job, uid, generation, array_job,"
                " array_task, node, code, EXISTS (SELECT 1 FROM requeue JOIN action ON id = action"
                "  WHERE (job, uid, generation) = (hit.job, hit.uid, hit.generation)"
                "  AND outcome = 'done' AND NOT dry_run)"
                " FROM hit WHERE (time, rowid) > (?, ?) ORDER BY time, rowid LIMIT ?",
                TEXT(CODE_SLOW_STRAGGLER), NUMBER(cursor->time), NUMBER(cursor->row),
                NUMBER(SLICE_ROWS)) {
        count++;
        *cursor = (struct row_cursor){row_number(row, 1), row_number(row, 0)};
        if (row_number(row, 2))
            *array_push(out) =
                (struct job_hit){row_number(row, 3),  row_number(row, 4),  row_number(row, 5),
                                 row_number(row, 6),  row_number(row, 7),  cursor->time,
                                 copy_column(row, 8), copy_column(row, 9), row_number(row, 10)};
    }
    return count == SLICE_ROWS;
}

void db_suspects_store(const struct findings *suspects, int64_t now)
{
    store_run(&database, "UPDATE suspect SET finding = NULL", {0});
    array_each (suspect, suspects) {
        auto_json json_object *finding = finding_to_json(suspect);
        store_run(&database,
                  "INSERT INTO suspect VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE"
                  " SET finding = excluded.finding",
                  TEXT(suspect->code), TEXT(text_or(suspect->nodes, "")), NUMBER(now),
                  TEXT(json_write(finding)));
    }
    store_run(&database, "DELETE FROM suspect WHERE finding IS NULL", {0});
}

void db_suspects_load(struct findings *out)
{
    store_each (row, &database, "SELECT finding, time FROM suspect ORDER BY time DESC, rowid",
                {0}) {
        auto_json json_object *finding = row_json(row, 0);
        finding_set_number(finding_from_json(finding, out), "named", row_number(row, 1));
    }
}

int64_t db_daily_report_time(void)
{
    return store_number(&database, 0, "SELECT time FROM daily_report", {0});
}

void db_daily_report_set_time(int64_t time)
{
    store_run(&database, "REPLACE INTO daily_report (rowid, time) VALUES (1, ?)", NUMBER(time));
}
