#include "hub/db/hits.h"

#include "base/clock.h"
#include "hub/db/store.h"

void db_hit_add(const struct step *step, const char *node, const struct finding *notice)
{
    const struct evidence *since = finding_evidence(notice, "since");
    store_run(&database,
              "INSERT INTO hit VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE"
              " SET affected = 1 WHERE excluded.affected > affected",
              NUMBER(step->job), NUMBER(step->uid), NUMBER(step->generation), NUMBER(step->restart),
              NUMBER(step->array_job), NUMBER(step->array_task), TEXT(node), TEXT(notice->code),
              TEXT(notice->summary), NUMBER(since ? since->number : clock_wall()),
              NUMBER(!finding_evidence(notice, "gpu_held")));
}

#define select_hits(condition, ...)                                                                \
    store_bind(&database,                                                                          \
               "SELECT job, uid, generation, array_job, array_task, node, code, summary, time,"    \
               " affected FROM hit WHERE code != ? AND " condition " ORDER BY time, rowid",        \
               SQL_VALUES(TEXT(CODE_SLOW_STRAGGLER), __VA_ARGS__))

static void visit_rows(sqlite3_stmt *statement, hit_visitor *visit, void *context)
{
    CLEANUP(store_release) sqlite3_stmt *row = statement;
    while (store_step(&database, row))
        visit(&(struct hit){row_number(row, 0), row_number(row, 1), row_number(row, 2),
                            row_number(row, 3), row_number(row, 4), row_text(row, 5),
                            row_text(row, 6), row_text(row, 7), row_number(row, 8),
                            row_number(row, 9)},
              context);
}

void db_hits_each(const char *node, int64_t since, int64_t until, hit_visitor *visit, void *context)
{
    visit_rows(node ? select_hits("node = ? AND time BETWEEN ? AND ?", TEXT(node), NUMBER(since),
                                  NUMBER(until))
                    : select_hits("time BETWEEN ? AND ?", NUMBER(since), NUMBER(until)),
               visit, context);
}

void db_hits_of_run(int64_t job, int64_t uid, int64_t generation, hit_visitor *visit, void *context)
{
    visit_rows(select_hits("job = ? AND uid = ? AND generation = ?", NUMBER(job), NUMBER(uid),
                           NUMBER(generation)),
               visit, context);
}

void db_slow_job_add(const struct step *step, const char *node, bool explained)
{
    store_run(&database,
              "INSERT INTO hit VALUES (?, ?, ?, ?, ?, ?, ?, ?, '', ?, ?) ON CONFLICT DO UPDATE"
              " SET affected = 1 WHERE excluded.affected > affected",
              NUMBER(step_job(step)), NUMBER(step->uid), NUMBER(step->generation),
              NUMBER(step->restart), NUMBER(step->array_job), NUMBER(step->array_task), TEXT(node),
              TEXT(CODE_SLOW_STRAGGLER), NUMBER(clock_wall()), NUMBER(explained));
}

void db_slow_jobs_each(int64_t since,
                       void (*visit)(const char *node, int64_t job, int64_t uid, int64_t time,
                                     void *context),
                       void *context)
{
    store_each (row, &database,
                "SELECT node, iif(array_job, array_job, job), uid, max(time) FROM hit"
                " WHERE time > ? AND code = ? GROUP BY 1, 2, 3",
                NUMBER(since), TEXT(CODE_SLOW_STRAGGLER))
        visit(text_or(row_text(row, 0), ""), row_number(row, 1), row_number(row, 2),
              row_number(row, 3), context);
}

void db_slow_jobs_prune(int64_t before, int64_t most)
{
    store_run(&database,
              "DELETE FROM hit WHERE rowid IN"
              " (SELECT rowid FROM hit WHERE time < ? AND code = ? LIMIT ?)",
              NUMBER(before), TEXT(CODE_SLOW_STRAGGLER), NUMBER(most));
}
