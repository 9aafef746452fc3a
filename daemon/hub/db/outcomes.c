#include "hub/db/outcomes.h"

#include "base/clock.h"
#include "hub/db/store.h"

void db_outcome_merge(int64_t job, const struct step *step, int64_t ending, struct names *nodes)
{
    const char *name = text_basename(text_or(step->program, ""));
    int64_t program = (int64_t)text_hash(TEXT_HASH_START, name, strlen(name));
    int64_t started = step->started;
    store_each (row, &database,
                "SELECT ending, nodes, program, started FROM outcome"
                " WHERE job = ? AND restart = ? AND uid = ? AND generation = ?",
                NUMBER(job), NUMBER(step->restart), NUMBER(step->uid), NUMBER(step->generation)) {
        if (row_number(row, 0) > ending)
            return;
        if (row_number(row, 0) < ending)
            continue;
        hostlist_expand(nodes, row_text(row, 1));
        program = step_has_ranks(step) ? program : row_number(row, 2);
        started = min64(started, row_number(row, 3));
    }
    auto_free char *list = hostlist_fold(nodes);
    store_run(&database, "REPLACE INTO outcome VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", NUMBER(job),
              NUMBER(step->restart), NUMBER(step->uid), NUMBER(step->array_job), NUMBER(program),
              NUMBER(started), NUMBER(ending), TEXT(list), NUMBER(step->generation),
              NUMBER(step->submitted));
}

void db_ended_step_add(int64_t key)
{
    store_run(&database, "REPLACE INTO unjudged VALUES (?, ?)", NUMBER(key), NUMBER(clock_wall()));
}

/* A time in the future means that the clock was set back, so that step is due too. */
size_t db_ended_steps_due(int64_t delay, struct ended_step *steps, size_t most)
{
    int64_t now = clock_wall();
    size_t count = 0;
    store_each (row, &database,
                "SELECT key, job, troubled FROM unjudged CROSS JOIN step ON key = unjudged.step"
                " WHERE unjudged.time NOT BETWEEN ? AND ? LIMIT ?",
                NUMBER(now - delay + 1), NUMBER(now), NUMBER(most))
        steps[count++] =
            (struct ended_step){row_number(row, 0), row_number(row, 1), row_number(row, 2)};
    return count;
}

void db_ended_step_remove(int64_t key)
{
    store_run(&database, "DELETE FROM unjudged WHERE step = ?", NUMBER(key));
}

bool db_ended_steps_any(void)
{
    return store_number(&database, 0, "SELECT 1 FROM unjudged", {0});
}

bool db_outcomes_read(struct row_cursor *cursor,
                      void (*visit)(const struct outcome_record *outcome, void *context),
                      void *context)
{
    size_t count = 0;
    store_each (
        row, &database,
        "SELECT job, uid, started, array_job, submitted, program, ending, nodes, rowid FROM outcome"
        " WHERE (started, rowid) < (?, ?) ORDER BY started DESC, rowid DESC LIMIT ?",
        NUMBER(cursor->time), NUMBER(cursor->row), NUMBER(SLICE_ROWS)) {
        count++;
        *cursor = (struct row_cursor){row_number(row, 2), row_number(row, 8)};
        visit(&(struct outcome_record){row_number(row, 0), row_number(row, 1), row_number(row, 2),
                                       row_number(row, 3), row_number(row, 4),
                                       (uint64_t)row_number(row, 5), row_number(row, 6),
                                       text_or(row_text(row, 7), "")},
              context);
    }
    return count == SLICE_ROWS;
}
