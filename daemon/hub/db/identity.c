#include "hub/db/identity.h"

#include "hub/db/store.h"

/* Allowed between two nodes' clocks. No requeue or reuse of an id is this quick. */
#define NODE_SKEW (2 * SECOND)
/* Allowed between slurmctld's clock and a node's, after the measured offset. */
#define CONTROLLER_SKEW (SECOND / 2)
/* A step's nodes start within this of each other, slow prologs included. */
#define SAME_STEP_WITHIN (6 * HOUR)

#define SELECT_IDENTITY                                                                            \
    "SELECT step.job, uid, generation, submitted, array_job, key, started FROM step"

static struct job_identity read_identity(const char *sql, const struct sql_value *values)
{
    CLEANUP(store_release) sqlite3_stmt *row = store_bind(&database, sql, values);
    if (!store_step(&database, row))
        return (struct job_identity){.uid = -1};
    return (struct job_identity){row_number(row, 0), row_number(row, 1), row_number(row, 2),
                                 row_number(row, 3), row_number(row, 4), row_number(row, 5),
                                 row_number(row, 6)};
}

#define select_identity(clauses, ...)                                                              \
    read_identity(SELECT_IDENTITY clauses " LIMIT 1", SQL_VALUES(__VA_ARGS__))

static bool is_found(const struct job_identity *identity)
{
    return identity->uid >= 0;
}

/* The row of the run's step with this id, or 0. */
static int64_t find_step(const struct job_identity *run, int64_t restart, int64_t id)
{
    return store_number(&database, 0,
                        "SELECT key FROM step"
                        " WHERE job = ? AND uid = ? AND generation = ? AND restart = ? AND id = ?",
                        NUMBER(run->job), NUMBER(run->uid), NUMBER(run->generation),
                        NUMBER(restart), NUMBER(id));
}

/* Whether a stored step with the report's step id is the same launch. A node gives the same start
 * in each of its reports, and all nodes give the same node list. */
static bool is_same_launch(int64_t key, const struct step_report *report)
{
    const struct step *step = &report->step;
    int64_t own_start = store_number(
        &database, -1,
        "SELECT json_extract(body, '$.started') FROM part WHERE step = ? AND world = ? AND node = ?"
        " AND json_extract(body, '$.job') = ? AND coalesce(json_extract(body, '$.guest'), 0) = ?",
        NUMBER(key), TEXT(step_report_world(report).text), TEXT(report->node), NUMBER(step->job),
        NUMBER(report->external));
    if (own_start >= 0)
        return own_start == step->started;
    return !store_number(&database, 0,
                         "SELECT abs(started - ?2) > ?3 OR (json_extract(body, '$.job') = ?4 AND"
                         "  (id = ?6 OR json_extract(body, '$.nodelist') != ?5))"
                         " FROM step JOIN part ON part.step = key WHERE key = ?1 LIMIT 1",
                         NUMBER(key), NUMBER(step->started), NUMBER(SAME_STEP_WITHIN),
                         NUMBER(step->job), TEXT(step->nodelist), NUMBER(STEP_BATCH));
}

/* A job is submitted, then its script starts, then its other steps, and none starts after the
 * script has ended. This compares different machines' clocks, so it is only the fallback. */
static bool is_in_order(const struct job_identity *run, const struct step *step)
{
    if (run->started < step->submitted - SUBMIT_SKEW ||
        step->started < run->submitted - SUBMIT_SKEW)
        return false;
    if (!step_has_ranks(step))
        return !store_number(&database, 0,
                             "SELECT 1 FROM step WHERE job = ? AND uid = ? AND generation = ?"
                             " AND restart >= ? AND started < ?",
                             NUMBER(run->job), NUMBER(run->uid), NUMBER(run->generation),
                             NUMBER(step->restart), NUMBER(step->started - NODE_SKEW));
    return !store_number(&database, 0,
                         "SELECT json_extract(body, '$.ended') < ?2 - ?3 OR started > ?2 + ?3"
                         " FROM step JOIN part ON part.step = key WHERE key = ?1",
                         NUMBER(find_step(run, step->restart, STEP_BATCH)), NUMBER(step->started),
                         NUMBER(NODE_SKEW));
}

static bool belongs_to(const struct job_identity *run, const struct step_report *report)
{
    const struct step *step = &report->step;
    if (!is_found(run))
        return false;
    int64_t key = find_step(run, step->restart, step->id);
    if (key)
        return is_same_launch(key, report);
    return (run->submitted && step->submitted) || is_in_order(run, step);
}

/* The owner's steps under this id whose submit time is the same or unknown. SQLite would
 * otherwise search all of the owner's steps. */
#define CANDIDATES                                                                                 \
    " INDEXED BY step_by_job WHERE job = ?1 AND uid = ?2 AND (?3 = 0 OR submitted IN (0, ?3))"

/* Reports arrive in any order after an outage, so the run may have earlier or later steps. */
static struct job_identity find_run(int64_t job, const struct step_report *report)
{
    const struct step *step = &report->step;
    struct job_identity same = select_identity(
        CANDIDATES " AND started BETWEEN ?4 - ?5 AND ?4 + ?5 AND restart = ?6 AND id = ?7",
        NUMBER(job), NUMBER(step->uid), NUMBER(step->submitted), NUMBER(step->started),
        NUMBER(NODE_SKEW), NUMBER(step->restart), NUMBER(step->id));
    if (is_found(&same))
        return same;
    struct job_identity before =
        select_identity(CANDIDATES " AND started <= ?4 ORDER BY started DESC", NUMBER(job),
                        NUMBER(step->uid), NUMBER(step->submitted), NUMBER(step->started));
    struct job_identity after =
        select_identity(CANDIDATES " AND started > ?4 ORDER BY started", NUMBER(job),
                        NUMBER(step->uid), NUMBER(step->submitted), NUMBER(step->started));
    bool after_is_nearer = after.started - step->started < step->started - before.started;
    const struct job_identity *nearer = after_is_nearer ? &after : &before;
    const struct job_identity *farther = after_is_nearer ? &before : &after;
    if (belongs_to(nearer, report))
        return *nearer;
    return belongs_to(farther, report) ? *farther : (struct job_identity){.uid = -1};
}

struct job_identity identity_of_report(int64_t job, const struct step_report *report)
{
    const struct step *step = &report->step;
    struct job_identity run = find_run(job, report);
    if (!is_found(&run))
        return (struct job_identity){.job = job,
                                     .uid = step->uid,
                                     .generation = step->started,
                                     .submitted = step->submitted,
                                     .array_job = step->array_job,
                                     .started = step->started};
    if (!run.submitted && step->submitted) {
        run.submitted = step->submitted;
        store_run(&database,
                  "UPDATE step SET submitted = ? WHERE job = ? AND uid = ? AND generation = ?",
                  NUMBER(run.submitted), NUMBER(job), NUMBER(run.uid), NUMBER(run.generation));
    }
    return run;
}

/* With a submit time in ?3, only that job of the user in ?2. */
#define AND_SUBMITTED                                                                              \
    " AND (?3 = 0 OR (uid = ?2 AND (submitted = ?3 OR (submitted = 0 AND started >= ?3 - ?4))))"

/* Prefers a step that really ran under the id to one that only claims it as its first component. */
static struct job_identity find_direct(int64_t job, int64_t viewer, int64_t submitted)
{
    struct job_identity found = select_identity(
        " WHERE job = ?1" AND_SUBMITTED " AND (uid = ?2 OR EXISTS (SELECT 1 FROM part"
        "  WHERE part.step = key AND json_extract(body, '$.job') = ?1)) ORDER BY started DESC",
        NUMBER(job), NUMBER(viewer), NUMBER(submitted), NUMBER(SUBMIT_SKEW));
    return is_found(&found) || submitted
               ? found
               : select_identity(" WHERE job = ? ORDER BY started DESC", NUMBER(job));
}

/* srun knows a heterogeneous step by the id of whichever component it launched first. */
static struct job_identity find_by_component(const struct job_name *name, int64_t viewer,
                                             int64_t submitted)
{
    return select_identity(
        " JOIN component ON component.step = key WHERE component.job = ?1" AND_SUBMITTED
        " AND (?5 < 0 OR id = ?5) AND NOT EXISTS (SELECT 1 FROM step AS own WHERE own.job = ?1"
        "  AND own.uid = step.uid AND own.submitted = step.submitted AND (?5 < 0 OR own.id = ?5))"
        " ORDER BY started DESC",
        NUMBER(name->job), NUMBER(viewer), NUMBER(submitted), NUMBER(SUBMIT_SKEW),
        NUMBER(name->step));
}

static bool is_same_job(const struct job_identity *a, const struct job_identity *b)
{
    return a->uid == b->uid && a->submitted == b->submitted;
}

static struct job_identity find_by_name(const struct job_name *name, int64_t viewer,
                                        int64_t submitted)
{
    struct job_identity direct = find_direct(name->job, viewer, submitted);
    struct job_identity leader = find_by_component(name, viewer, submitted);
    if (is_found(&leader) &&
        (!is_found(&direct) || is_same_job(&leader, &direct) || leader.started > direct.started))
        return leader;
    if (submitted)
        return direct;
    /* The task that has the array's own id starts last. */
    struct job_identity array =
        select_identity(" WHERE array_job = ?1 AND array_job != 0 AND (?3 < 0 OR uid IN (?2, ?3))"
                        " ORDER BY ?3 < 0 AND uid = ?2 DESC, started DESC",
                        NUMBER(name->job), NUMBER(viewer), NUMBER(direct.uid));
    if (!is_found(&array) || (is_found(&direct) && array.started <= direct.started))
        return direct;
    array.job = name->job;
    return array;
}

/* During an upgrade only some nodes report the submit time. An array's task that lacks it takes the
 * other tasks', unless that array has a task of its own with this job id. */
static struct job_identity with_array_submit_time(struct job_identity found)
{
    if (found.array_job && !found.submitted)
        found.submitted = store_number(
            &database, 0,
            "SELECT max(submitted) FROM step WHERE array_job = ?1 AND array_job != 0 AND uid = ?2"
            " AND submitted <= ?3 AND submitted NOT IN (SELECT submitted FROM step"
            "  WHERE job = (SELECT job FROM step WHERE key = ?4))",
            NUMBER(found.array_job), NUMBER(found.uid), NUMBER(found.started + SUBMIT_SKEW),
            NUMBER(found.step_key));
    return found;
}

struct job_identity identity_find(const struct job_name *name, int64_t viewer, int64_t submitted)
{
    return with_array_submit_time(find_by_name(name, viewer, submitted));
}

struct job_identity identity_latest_with_id(int64_t job)
{
    return find_direct(job, -1, 0);
}

struct job_identity identity_latest_of_user(int64_t uid)
{
    return select_identity(" WHERE uid = ? ORDER BY started DESC", NUMBER(uid));
}

int64_t identity_count_requeues(const struct step *step)
{
    return store_number(&database, 0,
                        "SELECT count(DISTINCT generation) FROM step WHERE job = ?1 AND uid = ?2"
                        " AND generation < ?3 AND submitted != 0 AND submitted = (SELECT submitted"
                        "  FROM step WHERE job = ?1 AND uid = ?2 AND generation = ?3)",
                        NUMBER(step_job(step)), NUMBER(step->uid), NUMBER(step->generation));
}

bool identity_is_superseded(const struct job_identity *stored, int64_t uid, int64_t submitted,
                            int64_t node_clock_offset)
{
    /* The latest time that any of the clocks supports. */
    int64_t existed = max64(stored->started - min64(node_clock_offset, 0), stored->submitted);
    return uid != stored->uid || submitted - CONTROLLER_SKEW > existed;
}
