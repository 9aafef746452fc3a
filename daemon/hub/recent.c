/* The latest jobs: the caller's own, or everyone's for an admin. */
#include "base/clock.h"
#include "base/user.h"
#include "hub.h"

#define STEPS_SEARCHED 2000
#define JOBS_LISTED 100

/* A job's runs share its submit time. Its id names the latest job that has it, so earlier ones are
 * left out. */
#define JOBS_OF(steps)                                                                             \
    "SELECT job, uid, began, any_trouble, generation, max(began) FROM"                             \
    " (SELECT job, uid, min(started) AS began, sum(troubled) > 0 AS any_trouble,"                  \
    "   max(generation) AS generation FROM "                                                       \
    "  (SELECT job, uid, started, troubled, generation, submitted FROM step " steps " LIMIT ?2)"   \
    "  GROUP BY job, uid, submitted, iif(submitted, 0, generation))"                               \
    " GROUP BY job HAVING any_trouble >= ?3 ORDER BY 3 DESC LIMIT ?4"

/* A job is named for its latest srun or mpirun, since its script has a name of Slurm's. */
static void describe_work(struct hub *hub, int64_t job, int64_t uid, int64_t generation,
                          json_object *item)
{
    store_each (
        row, &hub->store,
        "SELECT json_extract(body, '$.program'), json_extract(body, '$.nodelist')"
        " FROM part WHERE step = coalesce("
        "  (SELECT key FROM step WHERE job = ?1 AND uid = ?3 AND generation = ?4 AND id < ?2"
        "   ORDER BY restart DESC, id DESC),"
        "  (SELECT key FROM step WHERE job = ?1 AND uid = ?3 AND generation = ?4)) LIMIT 1",
        NUMBER(job), NUMBER(STEP_INTERACTIVE), NUMBER(uid), NUMBER(generation)) {
        char text[256];
        text_set(text, text_or(row_text(row, 0), ""));
        json_set_text(item, "program", text);
        text_set(text, text_or(row_text(row, 1), ""));
        json_set_text(item, "nodes", text);
    }
}

void serve_jobs(struct request *request)
{
    struct hub *hub = request->hub;
    json_object *reply = json_object_new_object(), *jobs = json_set_list(reply, "jobs");
    bool troubled = request_argument(request, "troubled");
    const char *sql = !is_admin(hub, request->uid) ? JOBS_OF("WHERE uid = ?1 ORDER BY started DESC")
                      : troubled ? JOBS_OF("WHERE troubled = 1 ORDER BY time DESC")
                                 : JOBS_OF("ORDER BY key DESC");
    store_each (row, &hub->store, sql, NUMBER(request->uid), NUMBER(STEPS_SEARCHED),
                NUMBER(troubled), NUMBER(JOBS_LISTED)) {
        json_object *item = json_append_object(jobs);
        json_set_number(item, "job", row_number(row, 0));
        json_set_text(item, "user", user_name((uid_t)row_number(row, 1)).text);
        json_set_number(item, "started", row_number(row, 2));
        json_set_flag(item, "troubled", row_number(row, 3));
        describe_work(hub, row_number(row, 0), row_number(row, 1), row_number(row, 4), item);
    }
    request_answer(request, reply);
}
