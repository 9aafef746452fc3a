/* The table `hang`. */
#include "hub/db/hangs.h"

#include "hub/db/store.h"

#define MAX_STEP_WORLDS 64

void db_hangs_load(int64_t key, struct verdict_states *states)
{
    store_each (row, &database,
                "SELECT world, verdict, progress, cancelled, time_limit, message FROM hang"
                " WHERE step = ? ORDER BY rowid",
                NUMBER(key)) {
        struct verdict_state *state = array_push(states);
        text_replace(&state->world, row_text(row, 0));
        row_findings(row, 1, &state->verdict);
        state->progress = row_number(row, 2);
        state->cancelled = row_number(row, 3);
        state->hit_time_limit = row_number(row, 4);
        text_replace(&state->message_id, row_text(row, 5));
    }
}

void db_hang_store(int64_t key, const struct verdict_state *state)
{
    if (!state->verdict.count) {
        store_run(&database, "DELETE FROM hang WHERE step = ? AND world = ?", NUMBER(key),
                  TEXT(state->world));
        return;
    }
    auto_json json_object *verdict = json_object_new_object();
    json_set_findings(verdict, &state->verdict);
    store_run(&database, "REPLACE INTO hang VALUES (?, ?, ?, ?, ?, ?, ?)", NUMBER(key),
              TEXT(state->world), TEXT(json_write(verdict)), NUMBER(state->progress),
              NUMBER(state->cancelled), NUMBER(state->hit_time_limit), TEXT(state->message_id));
    store_run(&database,
              "DELETE FROM hang WHERE rowid IN"
              " (SELECT rowid FROM hang WHERE step = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
              NUMBER(key), NUMBER(MAX_STEP_WORLDS));
    if (findings_reach(&state->verdict, SEVERITY_WARN))
        store_run(&database, "UPDATE step SET troubled = 1 WHERE key = ?", NUMBER(key));
}

void db_hangs_set_time_limit(int64_t key)
{
    store_run(&database, "UPDATE hang SET time_limit = 1 WHERE step = ?", NUMBER(key));
}
