#include "hub/db/recent_jobs.h"

#include "hub/db/store.h"
#include "proto/step_report.h"

#define STEPS_SEARCHED 2000

/* A job's runs share its submit time. Its id names the latest job that has it, so earlier ones are
 * left out. */
#define JOBS_OF(steps)                                                                             \
    "SELECT job, uid, began, any_trouble, generation, max(began) FROM"                             \
    " (SELECT job, uid, min(started) AS began, sum(troubled) > 0 AS any_trouble,"                  \
    "   max(generation) AS generation FROM "                                                       \
    "  (SELECT job, uid, started, troubled, generation, submitted FROM step " steps " LIMIT ?2)"   \
    "  GROUP BY job, uid, submitted, iif(submitted, 0, generation))"                               \
    " GROUP BY job HAVING any_trouble >= ?3 ORDER BY 3 DESC LIMIT ?4"

/* A batch script has a name that Slurm chose, so it is used only if there is no other step. */
static void read_latest_step(struct recent_job *job, int64_t generation)
{
    store_each (
        row, &database,
        "SELECT json_extract(body, '$.program'), json_extract(body, '$.nodelist')"
        " FROM part WHERE step = coalesce("
        "  (SELECT key FROM step WHERE job = ?1 AND uid = ?3 AND generation = ?4 AND id < ?2"
        "   ORDER BY restart DESC, id DESC),"
        "  (SELECT key FROM step WHERE job = ?1 AND uid = ?3 AND generation = ?4)) LIMIT 1",
        NUMBER(job->job), NUMBER(STEP_INTERACTIVE), NUMBER(job->uid), NUMBER(generation)) {
        job->has_report = true;
        text_set(job->program, text_or(row_text(row, 0), ""));
        text_set(job->nodes, text_or(row_text(row, 1), ""));
    }
}

size_t db_recent_jobs(int64_t uid, bool only_troubled, struct recent_job jobs[MAX_RECENT_JOBS])
{
    size_t count = 0;
    const char *sql = uid >= 0        ? JOBS_OF("WHERE uid = ?1 ORDER BY started DESC")
                      : only_troubled ? JOBS_OF("WHERE troubled = 1 ORDER BY time DESC")
                                      : JOBS_OF("ORDER BY key DESC");
    store_each (row, &database, sql, NUMBER(uid), NUMBER(STEPS_SEARCHED), NUMBER(only_troubled),
                NUMBER(MAX_RECENT_JOBS)) {
        jobs[count] = (struct recent_job){row_number(row, 0), row_number(row, 1),
                                          row_number(row, 2), row_number(row, 3)};
        read_latest_step(&jobs[count++], row_number(row, 4));
    }
    return count;
}
