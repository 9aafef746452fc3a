#include "hub/db/nodes.h"

#include "base/clock.h"
#include "hub/db/db.h"
#include "hub/db/store.h"

static const char *const hold_names[] = {"none", "node", "module", "admin"};

static json_object *hold_to_json(const struct hold *hold)
{
    json_object *object = json_object_new_object();
    json_set_text(object, "kind", hold_names[hold->kind]);
    json_set_text(object, "code", hold->code);
    json_object *drains = json_set_list(object, "drains");
    for (size_t i = 0; i < COUNT(hold->drains) && hold->drains[i]; i++)
        json_append(drains, json_object_new_int64(hold->drains[i]));
    json_set_number(object, "resumed_at", hold->resumed_at);
    json_set_number(object, "repaired_at", hold->repaired_at);
    json_set_flag(object, "in_repair", hold->in_repair);
    json_set_number(object, "reboot", hold->reboot);
    json_set_number(object, "rebooted_at", hold->rebooted_at);
    json_set_flag(object, "taken_over", hold->taken_over);
    json_set_flag(object, "unsure", hold->unsure);
    json_set_number(object, "began", hold->began);
    json_set_flag(object, "provisional", hold->provisional);
    json_set_flag(object, "ran_jobs", hold->ran_jobs);
    json_set_flag(object, "scripts_passed", hold->scripts_passed);
    json_set_number(object, "power_ups", hold->power_ups);
    json_set_number(object, "powered_up_at", hold->powered_up_at);
    json_set_flag(object, "pretend", hold->dry_run);
    json_set_number(object, "muted_until", hold->muted_until);
    json_set_text(object, "muted_code", hold->muted_code);
    return object;
}

static void hold_from_json(struct hold *hold, json_object *object)
{
    hold->kind = max64(text_choose(json_text(object, "kind"), hold_names, COUNT(hold_names)), 0);
    text_set(hold->code, json_text(object, "code"));
    json_object *drains = json_list(object, "drains");
    for (size_t i = 0; i < COUNT(hold->drains) && i < json_length(drains); i++)
        hold->drains[i] = json_object_get_int64(json_object_array_get_idx(drains, i));
    hold->resumed_at = json_number(object, "resumed_at", 0);
    hold->repaired_at = json_number(object, "repaired_at", 0);
    hold->in_repair = json_flag(object, "in_repair");
    hold->reboot = json_number(object, "reboot", REBOOT_NONE);
    hold->rebooted_at = json_number(object, "rebooted_at", 0);
    hold->taken_over = json_flag(object, "taken_over");
    hold->unsure = json_flag(object, "unsure");
    hold->began = json_number(object, "began", hold->kind == HOLD_NONE ? 0 : hold->drains[0]);
    hold->provisional = json_flag(object, "provisional");
    hold->ran_jobs = json_flag(object, "ran_jobs");
    hold->scripts_passed = json_flag(object, "scripts_passed");
    hold->power_ups = (int)max64(json_number(object, "power_ups", 0), 0);
    hold->powered_up_at = json_number(object, "powered_up_at", 0);
    hold->dry_run = json_flag(object, "pretend");
    hold->muted_until = json_number(object, "muted_until", 0);
    text_set(hold->muted_code, json_text(object, "muted_code"));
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
                        void (*visit)(struct node_event *event, void *context), void *context)
{
    store_each (row, &database,
                "SELECT time, note, findings FROM"
                " (SELECT * FROM past WHERE node = ? ORDER BY id DESC LIMIT ?) ORDER BY id",
                TEXT(node->name), NUMBER(most)) {
        struct node_event event = {row_number(row, 0), row_text(row, 1)};
        row_findings(row, 2, &event.findings);
        visit(&event, context);
        findings_free(&event.findings);
    }
}

int64_t db_stream_advance(const struct node *node, const char *stream, int64_t number)
{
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
