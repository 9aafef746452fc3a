#include "hub/db/actions.h"

#include "base/clock.h"
#include "hub/db/store.h"

#define MAX_NAMES_SEARCHED 500000

#define SELECT_ACTIONS                                                                             \
    "SELECT verb, nodes, code, reason, actor, evidence, dry_run, id, time, outcome, error FROM "   \
    "action"

int64_t db_action_add(const struct action_record *action)
{
    auto_json json_object *evidence = json_object_new_object();
    json_set_findings(evidence, action->evidence ? action->evidence : &(struct findings){0});
    return store_number(
        &database, -EIO,
        "INSERT INTO action (time, verb, nodes, code, reason, actor, dry_run, outcome, evidence,"
        " announced) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
        NUMBER(clock_wall()), TEXT(action->verb), TEXT(action->nodes),
        TEXT(text_or(action->code, NULL)), TEXT(action->reason), TEXT(action->actor),
        NUMBER(action->dry_run), TEXT(action->pending ? "pending" : "done"),
        TEXT(json_write(evidence)), NUMBER(action->quiet));
}

void db_action_set_outcome(int64_t id, const char *outcome, const char *error)
{
    store_run(&database, "UPDATE action SET outcome = ?, error = ? WHERE id = ?", TEXT(outcome),
              TEXT(error), NUMBER(id));
}

bool db_action_is_pending(int64_t id)
{
    return store_number(&database, 0, "SELECT outcome = 'pending' FROM action WHERE id = ?",
                        NUMBER(id));
}

void db_actions_fail_pending(void)
{
    store_run(
        &database,
        "UPDATE action SET outcome = 'failed', error = 'the hub stopped before Slurm answered'"
        " WHERE outcome = 'pending'",
        {0});
}

int64_t db_actions_count(const char *verb, const char *outcome, bool dry_run)
{
    return store_number(
        &database, -1, "SELECT count(*) FROM action WHERE verb = ? AND outcome = ? AND dry_run = ?",
        TEXT(verb), TEXT(outcome), NUMBER(dry_run));
}

/* Returns the id of the last entry that `visit` accepted, or 0. */
static int64_t visit_rows(sqlite3_stmt *statement, action_visitor *visit, void *context)
{
    CLEANUP(store_release) sqlite3_stmt *row = statement;
    int64_t last = 0;
    while (store_step(&database, row)) {
        auto_findings struct findings evidence = {0};
        row_findings(row, 5, &evidence);
        struct action_record action = {row_text(row, 0),           row_text(row, 1),
                                       row_text(row, 2),           row_text(row, 3),
                                       row_text(row, 4),           &evidence,
                                       row_number(row, 6),         .id = row_number(row, 7),
                                       .time = row_number(row, 8), .outcome = row_text(row, 9),
                                       .error = row_text(row, 10)};
        action.pending = text_equal(action.outcome, "pending");
        if (!visit(&action, context))
            break;
        last = action.id;
    }
    return last;
}

#define select_actions(clauses, ...)                                                               \
    store_bind(&database, SELECT_ACTIONS clauses, SQL_VALUES(__VA_ARGS__))

void db_actions_each(int64_t latest, action_visitor *visit, void *context)
{
    visit_rows(select_actions(" WHERE id <= ? ORDER BY id DESC", NUMBER(latest)), visit, context);
}

void db_node_actions_each(const char *node, action_visitor *visit, void *context)
{
    size_t searched = 0;
    store_each (
        row, &database,
        "SELECT id, nodes FROM action WHERE nodes = ? UNION ALL SELECT id, nodes FROM action"
        " INDEXED BY action_of_several WHERE nodes GLOB '*[[,]*' ORDER BY id DESC",
        TEXT(node)) {
        auto_names struct names nodes = {0};
        if (searched < MAX_NAMES_SEARCHED || text_equal(row_text(row, 1), node))
            hostlist_expand(&nodes, row_text(row, 1));
        searched += nodes.count;
        if (names_has(&nodes, node) &&
            !visit_rows(select_actions(" WHERE id = ?", NUMBER(row_number(row, 0))), visit,
                        context))
            break;
    }
}

void db_actions_each_with_verb(const char *verb, const char *other_verb, int64_t since,
                               action_visitor *visit, void *context)
{
    visit_rows(select_actions(" WHERE verb IN (?, ?) AND time > ? ORDER BY id", TEXT(verb),
                              TEXT(other_verb), NUMBER(since)),
               visit, context);
}

bool db_actions_any_unannounced(void)
{
    return store_number(&database, 0, "SELECT 1 FROM action WHERE announced = 0 LIMIT 1", {0});
}

void db_actions_announce(int64_t most, action_visitor *visit, void *context)
{
    int64_t last = visit_rows(
        select_actions(" WHERE announced = 0 ORDER BY id LIMIT ?", NUMBER(most)), visit, context);
    store_run(&database, "UPDATE action SET announced = 1 WHERE announced = 0 AND id <= ?",
              NUMBER(last));
}

bool db_action_failed_before(const struct action_record *action, int64_t period)
{
    return store_number(&database, 0,
                        "SELECT 1 FROM action WHERE verb = ? AND outcome = 'failed' AND id < ? AND "
                        "nodes = ? AND time > ?",
                        TEXT(action->verb), NUMBER(action->id), TEXT(action->nodes),
                        NUMBER(action->time - period));
}
