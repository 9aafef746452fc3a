#include "hub/db/requeues.h"

#include "hub/db/store.h"

void db_requeue_add(const struct step *script, int64_t action)
{
    store_run(&database,
              "REPLACE INTO requeue (job, uid, generation, submitted, action)"
              " VALUES (?, ?, ?, ?, ?)",
              NUMBER(script->job), NUMBER(script->uid), NUMBER(script->generation),
              NUMBER(script->submitted), NUMBER(action));
}

int64_t db_requeues_before(const struct step *script)
{
    return store_number(&database, INT32_MAX,
                        "SELECT count(*) FROM requeue JOIN action ON action.id = requeue.action"
                        " WHERE job = ? AND uid = ? AND submitted = ? AND generation != ?"
                        " AND NOT dry_run AND outcome != 'skipped'",
                        NUMBER(script->job), NUMBER(script->uid), NUMBER(script->submitted),
                        NUMBER(script->generation));
}

bool db_requeue_is_done(int64_t job, int64_t uid, int64_t generation)
{
    return store_number(&database, 0,
                        "SELECT NOT dry_run AND outcome = 'done'"
                        " FROM requeue JOIN action ON action.id = requeue.action"
                        " WHERE job = ? AND uid = ? AND generation = ?",
                        NUMBER(job), NUMBER(uid), NUMBER(generation));
}

void db_troubled_scripts_each(int64_t since, void (*visit)(int64_t key))
{
    store_each (row, &database,
                "SELECT DISTINCT script.key FROM step JOIN step AS script"
                " USING (job, uid, generation, restart)"
                " WHERE step.troubled = 1 AND step.time >= ? AND script.id = ?",
                NUMBER(since), NUMBER(STEP_BATCH))
        visit(row_number(row, 0));
}
