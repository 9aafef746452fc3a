/* Nodes and actions in the store. */
#include "base/clock.h"
#include "hub.h"
#include "hub/policy/times.h"

static const char *const hold_names[] = {"none", "node", "module", "admin"};

int record_commit(struct hub *hub)
{
    bool failing = hub->store.failure.length;
    int error = store_commit(&hub->store);
    if (error && !failing)
        log_error("cannot write to the database: %s; nothing is drained until it can",
                  buf_text(&hub->store.error));
    else if (failing && !hub->store.failure.length)
        log_info("the database can be written again");
    if (error)
        shelf_clear(hub);
    return error;
}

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
    json_set_flag(object, "pretend", hold->pretend);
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
    hold->pretend = json_flag(object, "pretend");
    hold->muted_until = json_number(object, "muted_until", 0);
    text_set(hold->muted_code, json_text(object, "muted_code"));
}

void record_load_node(struct hub *hub, struct node *node)
{
    struct contact *contact = contact_of(node);
    store_each (row, &hub->store, "SELECT health, edition, hold FROM node WHERE name = ?",
                TEXT(node->name)) {
        auto_json json_object *hold = row_json(row, 2);
        hold_from_json(&node->hold, hold);
        text_replace(&contact->edition, row_text(row, 1));
        auto_json json_object *health = row_json(row, 0);
        json_findings(health, &node->findings);
        roster_read_health(node, health);
        times_catch_up(node, clock_wall());
    }
}

void record_health(struct hub *hub, const struct node *node, json_object *event, int64_t time)
{
    const struct contact *contact = contact_of(node);
    store_run(&hub->store,
              "INSERT INTO node (name, health, edition) VALUES (?1, ?2, ?3)"
              " ON CONFLICT DO UPDATE SET health = ?2, edition = ?3",
              TEXT(node->name), TEXT(json_write(event)), TEXT(contact->edition));

    auto_buf struct buf code_list = {0};
    auto_json json_object *findings = json_object_new_object();
    array_each (finding, &node->findings)
        buf_printf(&code_list, "%s %s %s;", severity_names[finding->severity], finding->code,
                   text_or(finding->subject, ""));
    json_set_findings(findings, &node->findings);
    /* A daemon that restarts says it all again, which is no change. */
    store_run(&hub->store,
              "INSERT INTO past (node, time, codes, findings) SELECT ?1, ?2, ?3, ?4 WHERE ?3 IS NOT"
              " (SELECT codes FROM past WHERE node = ?1 AND codes NOT NULL ORDER BY id DESC)",
              TEXT(node->name), NUMBER(time), TEXT(buf_text(&code_list)),
              TEXT(json_write(findings)));
}

static void rewrite_findings(struct hub *hub, const struct node *node)
{
    auto_json json_object *body = json_object_new_object();
    json_set_findings(body, &node->findings);
    store_run(&hub->store,
              "UPDATE node SET health = json_set(health, '$.findings', json(?)) WHERE name = ?",
              TEXT(json_write(json_list(body, "findings"))), TEXT(node->name));
}

int record_commit_holds(struct hub *hub)
{
    array_each (node, &hub->cluster.nodes) {
        if (!node->hold_changed)
            continue;
        auto_json json_object *hold = hold_to_json(&node->hold);
        store_run(
            &hub->store,
            "INSERT INTO node (name, hold) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET hold = ?2",
            TEXT(node->name), TEXT(json_write(hold)));
        if (node->findings_moved)
            rewrite_findings(hub, node);
    }
    int error = record_commit(hub);
    array_each (node, &hub->cluster.nodes) {
        node->hold_changed &= error != 0;
        node->findings_moved &= error != 0;
    }
    return error;
}

void record_note(struct hub *hub, const struct node *node, int64_t time, const char *note)
{
    store_run(&hub->store, "INSERT INTO past (node, time, note) VALUES (?, ?, ?)", TEXT(node->name),
              NUMBER(time), TEXT(note));
}

int64_t record_action(struct hub *hub, const struct deed *deed)
{
    auto_json json_object *evidence = json_object_new_object();
    json_set_findings(evidence, deed->evidence ? deed->evidence : &(struct findings){0});
    return store_number(
        &hub->store, -EIO,
        "INSERT INTO action (time, verb, nodes, code, reason, actor, dry_run, outcome, evidence,"
        " announced) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
        NUMBER(clock_wall()), TEXT(deed->verb), TEXT(deed->nodes), TEXT(text_or(deed->code, NULL)),
        TEXT(deed->reason), TEXT(deed->actor), NUMBER(deed->dry_run),
        TEXT(deed->pending ? "pending" : "done"), TEXT(json_write(evidence)), NUMBER(deed->quiet));
}

void record_outcome(struct hub *hub, int64_t id, const char *outcome, const char *error)
{
    store_run(&hub->store, "UPDATE action SET outcome = ?, error = ? WHERE id = ?", TEXT(outcome),
              TEXT(error), NUMBER(id));
}
