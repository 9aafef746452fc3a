#include "hub/db/steps.h"

#include "base/clock.h"
#include "hub/db/identity.h"
#include "hub/db/store.h"

#define MAX_NOTES 64
/* The search for an array's kinds of trouble reads this many tasks, and nodes of each. */
#define MAX_TASKS_CLASSIFIED 10000
#define MAX_NODES_CLASSIFIED 4
#define MAX_ARRAY_EXAMPLES 8

int64_t db_step_update(const struct step *step, int64_t builds, bool *troubled)
{
    int64_t key = 0, now = clock_wall();
    bool same = false;
    store_each (row, &database,
                "SELECT key, troubled, builds, time FROM step"
                " WHERE job = ? AND restart = ? AND id = ? AND uid = ? AND generation = ?",
                NUMBER(step->job), NUMBER(step->restart), NUMBER(step->id), NUMBER(step->uid),
                NUMBER(step->generation)) {
        int64_t first_builds = row_number(row, 2) ? row_number(row, 2) : builds;
        key = row_number(row, 0);
        *troubled |= row_number(row, 1) || (builds && builds != first_builds);
        builds = first_builds;
        /* The time is for retention, so the reports of one second need not each write it. */
        same = *troubled == row_number(row, 1) && builds == row_number(row, 2) &&
               llabs(now - row_number(row, 3)) < SECOND;
    }
    if (key && !same)
        store_run(&database, "UPDATE step SET time = ?, troubled = ?, builds = ? WHERE key = ?",
                  NUMBER(now), NUMBER(*troubled), NUMBER(builds), NUMBER(key));
    return key;
}

int64_t db_step_insert(const struct step *step, int64_t builds, bool troubled)
{
    return store_number(
        &database, 0,
        "INSERT INTO step VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?, ?) RETURNING key",
        NUMBER(step->job), NUMBER(step->restart), NUMBER(step->id), NUMBER(step->uid),
        NUMBER(step->array_job), NUMBER(step->array_task), NUMBER(step->started),
        NUMBER(clock_wall()), NUMBER(troubled), NUMBER(builds), NUMBER(step->generation),
        NUMBER(step->submitted));
}

void db_step_set_notes(int64_t key, const char *subject, const struct findings *findings)
{
    auto_json json_object *body = json_object_new_object();
    auto_findings struct findings notes = {0};
    db_step_load_notes(key, &notes);
    for (size_t i = notes.count; i-- > 0;)
        if (text_equal(notes.at[i].subject, subject) || i + MAX_NOTES < notes.count)
            findings_remove(&notes, i);
    findings_append(&notes, findings);
    json_set_findings(body, &notes);
    store_run(&database, "UPDATE step SET notes = ?, troubled = troubled OR ? WHERE key = ?",
              TEXT(json_write(body)), NUMBER(findings_reach(findings, SEVERITY_WARN)), NUMBER(key));
}

int64_t db_step_batch_key(const struct step *step)
{
    return store_number(&database, 0,
                        "SELECT key FROM step WHERE job = ? AND restart = ? AND id = ? AND uid = ? "
                        "AND generation = ?",
                        NUMBER(step_job(step)), NUMBER(step->restart), NUMBER(STEP_BATCH),
                        NUMBER(step->uid), NUMBER(step->generation));
}

static int64_t generation_of(int64_t key)
{
    return store_number(&database, 0, "SELECT generation FROM step WHERE key = ?", NUMBER(key));
}

/* The row begins with `node` and `body`. */
static void add_report(sqlite3_stmt *row, int64_t generation, struct step_reports *reports)
{
    auto_json json_object *body = row_json(row, 1);
    if (!body)
        return;
    struct step_report *report = array_push(reports);
    text_set(report->node, row_text(row, 0));
    step_report_from_json(report, body);
    report->step.generation = generation;
}

void db_reports_load_except(int64_t key, bool (*skip)(const char *node, void *context),
                            void *context, struct step_reports *reports)
{
    int64_t generation = generation_of(key);
    store_each (row, &database, "SELECT node, body FROM part WHERE step = ?", NUMBER(key))
        if (!skip || !skip(text_or(row_text(row, 0), ""), context))
            add_report(row, generation, reports);
}

bool db_reports_load_slice(int64_t key, struct report_cursor *cursor, int64_t most, bool with_tasks,
                           struct step_reports *reports)
{
    auto_free char *world = xstrdup(text_or(cursor->world, ""));
    auto_free char *node = xstrdup(text_or(cursor->node, ""));
    int64_t generation = generation_of(key), rows = 0;
    store_each (row, &database,
                "SELECT node, CASE WHEN ? THEN body"
                " ELSE json_remove(body, '$.tasks', '$.timing', '$.seats', '$.builds') END, world"
                " FROM part WHERE step = ? AND (world, node) > (?, ?)"
                " ORDER BY world, node LIMIT ?",
                NUMBER(with_tasks), NUMBER(key), TEXT(world), TEXT(node), NUMBER(most)) {
        add_report(row, generation, reports);
        text_replace(&cursor->node, row_text(row, 0));
        text_replace(&cursor->world, row_text(row, 2));
        rows++;
    }
    return rows == most;
}

bool db_step_has_reports(int64_t key, int64_t least)
{
    return store_number(&database, 0, "SELECT 1 FROM part WHERE step = ? LIMIT 1 OFFSET ?",
                        NUMBER(key), NUMBER(least - 1));
}

bool db_step_runs_on_some_node(int64_t key)
{
    return store_number(&database, 0,
                        "SELECT 1 FROM part WHERE step = ? AND NOT ifnull(json_extract(body, "
                        "'$.ended'), 0) LIMIT 1",
                        NUMBER(key));
}

void db_step_add_component(int64_t key, int64_t job)
{
    store_run(&database, "INSERT OR IGNORE INTO component VALUES (?, ?)", NUMBER(key), NUMBER(job));
}

char *db_step_any_node(int64_t key)
{
    store_each (row, &database, "SELECT node FROM part WHERE step = ? LIMIT 1", NUMBER(key))
        return xstrdup(text_or(row_text(row, 0), ""));
    return NULL;
}

/* The plus sign keeps SQLite from searching all of the owner's steps. */
size_t db_steps_select(const struct step_filter *filter, int64_t keys[MAX_STEPS_SHOWN],
                       int64_t *total)
{
    const struct job_name *name = &filter->name;
    size_t count = 0;
    store_each (
        row, &database,
        "SELECT key, total FROM (SELECT key, started, count(*) OVER () AS total,"
        "  row_number() OVER (ORDER BY started DESC) <= ?10 AS is_recent FROM step"
        "  WHERE +uid = ?1 AND (?4 < 0 OR id = ?4) AND (?3 < 0 OR array_task = ?3) AND"
        "  (generation = ?6 OR (submitted = ?7 AND ?7 != 0) OR"
        "   (array_job = ?8 AND ?8 != 0 AND submitted = 0 AND started >= ?7 - ?9))"
        "  AND key IN"
        "   (SELECT key FROM step WHERE job = ?2 UNION"
        "    SELECT key FROM step WHERE array_job = ?2 AND array_job != 0 AND (?3 >= 0 OR ?4 < 0))"
        "  ORDER BY is_recent DESC, troubled DESC, started DESC LIMIT ?5) ORDER BY started",
        NUMBER(filter->uid), NUMBER(name->job), NUMBER(name->task), NUMBER(name->step),
        NUMBER(MAX_STEPS_SHOWN), NUMBER(filter->generation), NUMBER(filter->submitted),
        NUMBER(filter->array_job), NUMBER(SUBMIT_SKEW), NUMBER(RECENT_STEPS)) {
        keys[count++] = row_number(row, 0);
        *total = row_number(row, 1);
    }
    return count;
}

/* The steps of the array ?1 of user ?2, as db_steps_select matches them. */
#define OF_ARRAY                                                                                   \
    " FROM step INDEXED BY step_by_array WHERE array_job = ?1 AND array_job != 0 AND uid = ?2"     \
    " AND (submitted = ?3 OR (submitted = 0 AND started >= ?3 - ?4))"
#define ARRAY_VALUES(filter)                                                                       \
    NUMBER((filter)->array_job), NUMBER((filter)->uid), NUMBER((filter)->submitted),               \
        NUMBER(SUBMIT_SKEW)

void db_array_tasks(const struct step_filter *filter, struct ranges *started,
                    struct ranges *troubled)
{
    store_each (row, &database,
                "SELECT array_task, max(troubled)" OF_ARRAY " AND array_task BETWEEN 0 AND ?5"
                " GROUP BY array_task ORDER BY array_task",
                ARRAY_VALUES(filter), NUMBER(INT32_MAX)) {
        uint32_t task = (uint32_t)row_number(row, 0);
        ranges_add(started, task, task);
        if (row_number(row, 1))
            ranges_add(troubled, task, task);
    }
}

/* A task's kind is that of its first troubled step, or else of its script, whose id is the highest.
 * A step's kind is its hang, its first finding and its highest exit status. */
size_t db_array_examples(const struct step_filter *filter, int64_t keys[MAX_STEPS_SHOWN])
{
    size_t count = 0;
    store_each (row, &database,
                "WITH cause AS (SELECT key, job, array_task, min(id)" OF_ARRAY " AND troubled"
                "  GROUP BY job ORDER BY started DESC LIMIT ?5),"
                " example AS (SELECT key AS cause, job AS own, min(array_task), count(*) AS tasks "
                "FROM cause"
                "  GROUP BY (SELECT json_extract(verdict, '$.findings[0].code') FROM hang WHERE "
                "step = key),"
                "   (SELECT max(coalesce(json_extract(body, '$.findings[0].code'), '') || ' ' ||"
                "     coalesce((SELECT max(json_extract(value, '$.status'))"
                "      FROM json_each(body, '$.tasks')), 0))"
                "    FROM (SELECT body FROM part WHERE step = cause.key LIMIT ?8))"
                "  ORDER BY tasks DESC LIMIT ?6)"
                " SELECT key FROM (SELECT key, array_task, started FROM example CROSS JOIN step ON "
                "job = own"
                "  WHERE array_job = ?1 AND uid = ?2"
                "  AND (submitted = ?3 OR (submitted = 0 AND started >= ?3 - ?4))"
                "  ORDER BY key = cause DESC, troubled DESC, started DESC LIMIT ?7)"
                " ORDER BY array_task, started",
                ARRAY_VALUES(filter), NUMBER(MAX_TASKS_CLASSIFIED), NUMBER(MAX_ARRAY_EXAMPLES),
                NUMBER(MAX_STEPS_SHOWN), NUMBER(MAX_NODES_CLASSIFIED))
        keys[count++] = row_number(row, 0);
    return count;
}

void db_step_load_notes(int64_t key, struct findings *notes)
{
    store_each (row, &database, "SELECT notes FROM step WHERE key = ?", NUMBER(key))
        row_findings(row, 0, notes);
}

void db_report_store(int64_t key, const char *world, const char *node, const char *text)
{
    store_run(&database,
              "INSERT INTO part VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET body = excluded.body",
              NUMBER(key), TEXT(world), TEXT(node), TEXT(text));
}

void db_report_load_findings(int64_t key, const char *world, const char *node, struct findings *out)
{
    store_each (row, &database, "SELECT body FROM part WHERE step = ? AND world = ? AND node = ?",
                NUMBER(key), TEXT(world), TEXT(node))
        row_findings(row, 0, out);
}
