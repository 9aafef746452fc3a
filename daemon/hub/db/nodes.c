#include "hub/db/nodes.h"

#include "base/clock.h"
#include "hub/db/db.h"
#include "hub/db/store.h"
#include "proto/codec.h"

static const char *const hold_names[] = {"none", "node", "module", "admin"};

/* clang-format off */
#define HOLD(kind, member) FIELD(#member, kind, struct hold, member)
static const struct schema hold_schema = SCHEMA(struct hold,
    {HOLD(ENUM, kind), ENUM_NAMES(hold_names)}, {HOLD(CHARS, code)},
    {HOLD(NUMBER, began), .default_value = -1}, {HOLD(FLAG, provisional)}, {HOLD(FLAG, unsure)},
    {HOLD(NUMBER, resumed_at)}, {HOLD(NUMBER, repaired_at)}, {HOLD(FLAG, in_repair)},
    {HOLD(FLAG, taken_over)}, {HOLD(FLAG, ran_jobs)}, {HOLD(FLAG, scripts_passed)},
    {HOLD(NUMBER, reboot), .default_value = REBOOT_NONE}, {HOLD(NUMBER, rebooted_at)},
    {HOLD(NUMBER, power_ups), AT_LEAST(0)}, {HOLD(NUMBER, powered_up_at)},
    {HOLD(NUMBER, muted_until)}, {HOLD(CHARS, muted_code)}, {HOLD(NUMBER, test), .omit_default = true},
    {FIELD("pretend", FLAG, struct hold, dry_run)});
/* clang-format on */

static json_object *hold_to_json(const struct hold *hold)
{
    json_object *object = codec_encode(&hold_schema, hold);
    json_object *drains = json_set_list(object, "drains");
    for (size_t i = 0; i < COUNT(hold->drains) && hold->drains[i]; i++)
        json_append(drains, json_object_new_int64(hold->drains[i]));
    return object;
}

/* `hold` must be zeroed. */
static void hold_from_json(struct hold *hold, json_object *object)
{
    codec_decode(&hold_schema, hold, object, NULL);
    json_object *drains = json_list(object, "drains");
    for (size_t i = 0; i < COUNT(hold->drains) && i < json_length(drains); i++)
        hold->drains[i] = json_object_get_int64(json_object_array_get_idx(drains, i));
    if (hold->began < 0) /* version 0.1.0 did not store it */
        hold->began = hold->kind == HOLD_NONE ? 0 : hold->drains[0];
}

static void rewrite_findings(const struct node *node)
{
    auto_json json_object *body = json_object_new_object();
    json_set_findings(body, &node->findings);
    store_run(&database,
              "UPDATE node SET health = json_set(health, '$.findings', json(?)) WHERE name = ?",
              TEXT(json_write(json_list(body, "findings"))), TEXT(node->name));
}

int db_commit_holds(struct cluster *cluster)
{
    array_each (node, &cluster->nodes) {
        if (!node->hold_changed)
            continue;
        auto_json json_object *hold = hold_to_json(&node->hold);
        store_run(
            &database,
            "INSERT INTO node (name, hold) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET hold = ?2",
            TEXT(node->name), TEXT(json_write(hold)));
        if (node->findings_moved)
            rewrite_findings(node);
    }
    int error = db_commit();
    array_each (node, &cluster->nodes) {
        node->hold_changed &= error != 0;
        node->findings_moved &= error != 0;
    }
    return error;
}

void db_node_add_note(const struct node *node, int64_t time, const char *note)
{
    store_run(&database, "INSERT INTO past (node, time, note) VALUES (?, ?, ?)", TEXT(node->name),
              NUMBER(time), TEXT(note));
}

json_object *db_node_load(struct node *node, char **health_seq)
{
    json_object *health = NULL;
    store_each (row, &database, "SELECT health, edition, hold FROM node WHERE name = ?",
                TEXT(node->name)) {
        auto_json json_object *hold = row_json(row, 2);
        hold_from_json(&node->hold, hold);
        text_replace(health_seq, row_text(row, 1));
        health = row_json(row, 0);
        json_findings(health, &node->findings);
    }
    return health;
}

json_object *db_node_health(const struct node *node)
{
    store_each (row, &database, "SELECT health FROM node WHERE name = ?", TEXT(node->name))
        return row_json(row, 0);
    return NULL;
}

void db_node_store_health(const struct node *node, json_object *event, const char *health_seq,
                          int64_t time)
{
    json_set_findings(event, &node->findings);
    store_run(&database,
              "INSERT INTO node (name, health, edition) VALUES (?1, ?2, ?3)"
              " ON CONFLICT DO UPDATE SET health = ?2, edition = ?3",
              TEXT(node->name), TEXT(json_write(event)), TEXT(health_seq));

    auto_buf struct buf code_list = {0};
    auto_free char *findings =
        text_format("{\"findings\":%s}", json_write(json_list(event, "findings")));
    array_each (finding, &node->findings)
        buf_printf(&code_list, "%s %s %s;", severity_names[finding->severity], finding->code,
                   text_or(finding->subject, ""));
    /* A restarted daemon sends the same findings again, which is no change. */
    store_run(&database,
              "INSERT INTO past (node, time, codes, findings) SELECT ?1, ?2, ?3, ?4 WHERE ?3 IS NOT"
              " (SELECT codes FROM past WHERE node = ?1 AND codes NOT NULL ORDER BY id DESC)",
              TEXT(node->name), NUMBER(time), TEXT(buf_text(&code_list)), TEXT(findings));
}

bool db_node_has_note(const struct node *node, const char *note, int64_t since)
{
    return store_number(&database, 0, "SELECT 1 FROM past WHERE node = ? AND note = ? AND time > ?",
                        TEXT(node->name), TEXT(note), NUMBER(since));
}

void db_node_each_event(const struct node *node, int64_t most,
                        void (*visit)(struct past_entry *event, void *context), void *context)
{
    store_each (row, &database,
                "SELECT time, note, findings FROM"
                " (SELECT * FROM past WHERE node = ? ORDER BY id DESC LIMIT ?) ORDER BY id",
                TEXT(node->name), NUMBER(most)) {
        struct past_entry event = {row_number(row, 0), row_text(row, 1)};
        row_findings(row, 2, &event.findings);
        visit(&event, context);
        findings_free(&event.findings);
    }
}

int64_t db_stream_advance(const struct node *node, const char *stream, int64_t number)
{
    /* Nearly every event follows the one before. */
    if (store_change(&database,
                     "UPDATE stream SET number = ?3, time = ?4"
                     " WHERE node = ?1 AND name = ?2 AND number = ?3 - 1",
                     TEXT(node->name), TEXT(stream), NUMBER(number), NUMBER(clock_wall())))
        return number - 1;
    int64_t last =
        store_number(&database, 0, "SELECT number FROM stream WHERE node = ? AND name = ?",
                     TEXT(node->name), TEXT(stream));
    if (number > last)
        store_run(&database, "REPLACE INTO stream VALUES (?, ?, ?, ?)", TEXT(node->name),
                  TEXT(stream), NUMBER(number), NUMBER(clock_wall()));
    return last;
}

void db_series_load(const struct node *node, struct buf *bytes)
{
    store_each (row, &database, "SELECT series FROM trend WHERE node = ?", TEXT(node->name)) {
        const char *blob = sqlite3_column_blob(row, 0);
        if (blob)
            buf_add(bytes, blob, (size_t)sqlite3_column_bytes(row, 0));
    }
}

void db_series_store(const struct node *node, const struct buf *bytes)
{
    store_run(&database, "REPLACE INTO trend VALUES (?, ?, ?)", TEXT(node->name),
              NUMBER(clock_wall()), BLOB(bytes));
}

void db_series_prune(int64_t before)
{
    store_run(&database, "DELETE FROM trend WHERE time < ?", NUMBER(before));
}
