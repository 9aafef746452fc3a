#include "hub/db/schema.h"

#include "base/base.h"

/* Times are milliseconds since 1970. A row of `part` is a step report. */
const char *const migrations[] = {
    "CREATE TABLE node (name TEXT PRIMARY KEY, health TEXT, edition TEXT, hold TEXT) WITHOUT ROWID;"
    /* The last event stored of each run of each daemon. */
    "CREATE TABLE stream (node TEXT, name TEXT, number INTEGER NOT NULL, time INTEGER NOT NULL,"
    "  PRIMARY KEY (node, name)) WITHOUT ROWID;"
    /* Either a change of health, with its codes and findings, or a note. */
    "CREATE TABLE past (id INTEGER PRIMARY KEY, node TEXT NOT NULL, time INTEGER NOT NULL,"
    "  codes TEXT, findings TEXT, note TEXT);"
    "CREATE INDEX past_by_node ON past (node, id);"
    "CREATE INDEX past_by_time ON past (time);"
    /* A node's readings over time, as series_encode writes them. */
    "CREATE TABLE trend (node TEXT PRIMARY KEY, time INTEGER NOT NULL, series BLOB NOT NULL);"
    "CREATE INDEX trend_by_time ON trend (time);"
    "CREATE TABLE action (id INTEGER PRIMARY KEY AUTOINCREMENT, time INTEGER NOT NULL,"
    "  verb TEXT NOT NULL, nodes TEXT NOT NULL, code TEXT, reason TEXT, actor TEXT NOT NULL,"
    "  dry_run INTEGER NOT NULL, outcome TEXT NOT NULL, error TEXT, evidence TEXT,"
    "  announced INTEGER NOT NULL DEFAULT 0);"
    "CREATE INDEX action_by_kind ON action (verb, outcome, dry_run);"
    "CREATE INDEX action_unannounced ON action (id) WHERE announced = 0;"
    /* Notifications that are not delivered yet; alarms that have been announced. */
    "CREATE TABLE outbox (id INTEGER PRIMARY KEY AUTOINCREMENT, channel TEXT NOT NULL,"
    "  time INTEGER NOT NULL, body TEXT NOT NULL);"
    "CREATE TABLE alarm (code TEXT PRIMARY KEY) WITHOUT ROWID;"
    "CREATE TABLE step (key INTEGER PRIMARY KEY AUTOINCREMENT, job INTEGER NOT NULL,"
    "  restart INTEGER NOT NULL,"
    "  id INTEGER NOT NULL, uid INTEGER NOT NULL, array_job INTEGER NOT NULL,"
    "  array_task INTEGER NOT NULL, started INTEGER NOT NULL, time INTEGER NOT NULL,"
    "  troubled INTEGER NOT NULL, builds INTEGER NOT NULL, notes TEXT, UNIQUE (job, restart, id));"
    "CREATE INDEX step_by_user ON step (uid, started);"
    "CREATE INDEX step_by_array ON step (array_job) WHERE array_job != 0;"
    "CREATE INDEX step_by_time ON step (troubled, time);"
    "CREATE TABLE part (step INTEGER NOT NULL REFERENCES step ON DELETE CASCADE,"
    "  world TEXT NOT NULL, node TEXT NOT NULL, body TEXT NOT NULL, UNIQUE (step, world, node));"
    /* Steps whose end is not in their job's outcome yet. `ending` is an enum ending. */
    "CREATE TABLE unjudged (step INTEGER PRIMARY KEY REFERENCES step ON DELETE CASCADE,"
    "  time INTEGER NOT NULL);"
    "CREATE TABLE outcome (job INTEGER NOT NULL, restart INTEGER NOT NULL, uid INTEGER NOT NULL,"
    "  array_job INTEGER NOT NULL, program INTEGER NOT NULL, started INTEGER NOT NULL,"
    "  ending INTEGER NOT NULL, nodes TEXT NOT NULL, UNIQUE (job, restart, uid));"
    "CREATE INDEX outcome_by_time ON outcome (started);"
    /* The own ids of a heterogeneous step's later components. */
    "CREATE TABLE component (step INTEGER REFERENCES step ON DELETE CASCADE, job INTEGER,"
    "  PRIMARY KEY (step, job)) WITHOUT ROWID;"
    "CREATE INDEX component_by_job ON component (job);"
    "CREATE TABLE told (scope TEXT, code TEXT,"
    "  step INTEGER NOT NULL REFERENCES step ON DELETE CASCADE,"
    "  PRIMARY KEY (scope, code)) WITHOUT ROWID;"
    "CREATE INDEX told_by_step ON told (step);",

    /* Jobs that share an id are kept apart: see identity.h. SQLite cannot change a UNIQUE
     * constraint, so two tables are copied. Their keys stay, and so do the rows that refer to them.
     */
    "CREATE TABLE new_step (key INTEGER PRIMARY KEY AUTOINCREMENT, job INTEGER NOT NULL,"
    "  restart INTEGER NOT NULL,"
    "  id INTEGER NOT NULL, uid INTEGER NOT NULL, array_job INTEGER NOT NULL,"
    "  array_task INTEGER NOT NULL, started INTEGER NOT NULL, time INTEGER NOT NULL,"
    "  troubled INTEGER NOT NULL, builds INTEGER NOT NULL, notes TEXT,"
    "  generation INTEGER NOT NULL DEFAULT 0, submitted INTEGER NOT NULL DEFAULT 0,"
    "  UNIQUE (job, uid, generation, restart, id));"
    "INSERT INTO new_step SELECT *, 0, 0 FROM step;"
    "DROP TABLE step;"
    "ALTER TABLE new_step RENAME TO step;"
    "CREATE INDEX step_by_job ON step (job, started);"
    "CREATE INDEX step_by_user ON step (uid, started);"
    "CREATE INDEX step_by_array ON step (array_job) WHERE array_job != 0;"
    "CREATE INDEX step_by_time ON step (troubled, time);"
    "CREATE TABLE new_outcome (job INTEGER NOT NULL, restart INTEGER NOT NULL,"
    "  uid INTEGER NOT NULL, array_job INTEGER NOT NULL, program INTEGER NOT NULL,"
    "  started INTEGER NOT NULL, ending INTEGER NOT NULL, nodes TEXT NOT NULL,"
    "  generation INTEGER NOT NULL DEFAULT 0, submitted INTEGER NOT NULL DEFAULT 0,"
    "  UNIQUE (job, uid, generation, restart));"
    "INSERT INTO new_outcome SELECT *, 0, 0 FROM outcome ORDER BY rowid;"
    "DROP TABLE outcome;"
    "ALTER TABLE new_outcome RENAME TO outcome;"
    "CREATE INDEX outcome_by_time ON outcome (started);"
    "UPDATE told SET scope = scope || ' #0';"
    /* The layout report of one of mpirun's steps now has the step in its id. */
    "INSERT OR IGNORE INTO told SELECT scope, 'report#' || id, key FROM told"
    "  JOIN step ON key = told.step WHERE code = 'report';"
    /* A message that is in flight has a recipient; one that has been shown has none. */
    "ALTER TABLE told ADD COLUMN recipient TEXT;"
    "CREATE INDEX told_in_flight ON told (step) WHERE recipient IS NOT NULL;"
    /* The verdict on each world leaves the step's notes, and its state leaves the evidence. It gets
     * no message id, since it has been sent already. */
    "CREATE TABLE hang (step INTEGER NOT NULL REFERENCES step ON DELETE CASCADE,"
    "  world TEXT NOT NULL, verdict TEXT NOT NULL, progress INTEGER NOT NULL,"
    "  cancelled INTEGER NOT NULL, time_limit INTEGER NOT NULL, message TEXT,"
    "  UNIQUE (step, world));"
    "REPLACE INTO hang SELECT step.key, coalesce(json_extract(note.value, '$.subject'), ''),"
    "  json_object('findings', json_array(json_remove(note.value,"
    "    '$.evidence.progress', '$.evidence.cancelled', '$.evidence.ending'))),"
    "  coalesce(json_extract(note.value, '$.evidence.progress'), 0),"
    "  json_extract(note.value, '$.evidence.cancelled') IS NOT NULL,"
    "  json_extract(note.value, '$.evidence.ending') IS 'time-limit', NULL"
    "  FROM step, json_each(iif(json_valid(notes), notes, NULL), '$.findings') AS note"
    "  WHERE json_extract(note.value, '$.evidence.world_size') IS NOT NULL;"
    "UPDATE step SET notes = (SELECT json_object('findings', json_group_array(json(value)))"
    "  FROM json_each(notes, '$.findings')"
    "  WHERE json_extract(value, '$.evidence.world_size') IS NULL)"
    "  WHERE key IN (SELECT step FROM hang);",

    /* The jobs that a node's fault hit. `time` is the "since" of that fault in the evidence of the
     * node's drain. `affected` is 0 if the fault is of a GPU that the job does not hold. */
    "CREATE TABLE hit (job INTEGER NOT NULL, uid INTEGER NOT NULL, generation INTEGER NOT NULL,"
    "  restart INTEGER NOT NULL, array_job INTEGER NOT NULL, array_task INTEGER NOT NULL,"
    "  node TEXT NOT NULL, code TEXT NOT NULL, summary TEXT NOT NULL, time INTEGER NOT NULL,"
    "  affected INTEGER NOT NULL, UNIQUE (job, uid, generation, restart, node, code));"
    "CREATE INDEX hit_by_node ON hit (node, time);"
    "CREATE INDEX hit_by_time ON hit (time);",

    /* Each value that an item of a node's inventory has had, from `since` to `until`. `field` is
     * its name in a health event. The present value lasts until INT64_MAX. */
    "CREATE TABLE inventory (node TEXT NOT NULL, until INTEGER NOT NULL, field TEXT NOT NULL,"
    "  since INTEGER NOT NULL, value TEXT NOT NULL, previous TEXT,"
    "  PRIMARY KEY (node, until, field)) WITHOUT ROWID;"
    "CREATE INDEX inventory_by_end ON inventory (until) WHERE until < 9223372036854775807;"
    "INSERT OR IGNORE INTO inventory SELECT name, 9223372036854775807, item.key,"
    "  coalesce(json_extract(health, '$.time'), 0), item.value, NULL"
    "  FROM node, json_each(iif(json_valid(health), health, NULL), '$.traits') AS item"
    "  WHERE item.type IN ('text', 'integer');"
    /* The latest runs of each job name that succeeded; `name` is a hash. A row without `nodes`
     * marks a run with a failed step. */
    "CREATE TABLE success (job INTEGER NOT NULL, uid INTEGER NOT NULL,"
    "  generation INTEGER NOT NULL, restart INTEGER NOT NULL, name INTEGER NOT NULL,"
    "  time INTEGER NOT NULL, nodes TEXT, UNIQUE (job, uid, generation, restart));"
    "CREATE INDEX success_by_name ON success (uid, name, time) WHERE nodes IS NOT NULL;"
    "CREATE INDEX success_by_time ON success (time);"
    /* The latest search's suspects, and when each was first named. */
    "CREATE TABLE suspect (code TEXT, nodes TEXT, time INTEGER NOT NULL, finding TEXT,"
    "  UNIQUE (code, nodes));"
    /* One row: when the last daily report was made. */
    "CREATE TABLE daily_report (time INTEGER NOT NULL);"
    /* See allocations.h. */
    "CREATE TABLE allocation (step INTEGER PRIMARY KEY REFERENCES step ON DELETE CASCADE,"
    "  host TEXT NOT NULL, nodes TEXT NOT NULL);"
    /* For the actions on one node. */
    "CREATE INDEX action_by_nodes ON action (nodes);"
    "CREATE INDEX action_of_several ON action (id, nodes) WHERE nodes GLOB '*[[,]*';"
    /* The runs that Rollcall has decided to requeue. `action` has the outcome. */
    "CREATE TABLE requeue (job INTEGER NOT NULL, uid INTEGER NOT NULL,"
    "  generation INTEGER NOT NULL, submitted INTEGER NOT NULL, action INTEGER NOT NULL,"
    "  PRIMARY KEY (job, uid, generation)) WITHOUT ROWID;"
    /* Each node's parts, and the starts of its latest faults: see incidents.h. */
    "CREATE TABLE hardware (node TEXT PRIMARY KEY, parts TEXT NOT NULL);"
    "CREATE TABLE incident (id INTEGER PRIMARY KEY, node TEXT NOT NULL, time INTEGER NOT NULL,"
    "  stream TEXT NOT NULL, number INTEGER NOT NULL, fails INTEGER NOT NULL, body TEXT NOT NULL,"
    "  capture TEXT);"
    "CREATE INDEX incident_by_node ON incident (node, fails);"
    "CREATE INDEX incident_by_time ON incident (time);",
};

const size_t schema_version = COUNT(migrations);
