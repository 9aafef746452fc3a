/* Steps and their parts in the store, and what each step's user has been told. */
#include "base/clock.h"
#include "hub.h"
#include "job/build_ids.h"
#include "job/check_in.h"

#define MAX_COMPONENTS 128
#define MAX_NOTES 64

/* A heterogeneous job is kept under its first component's id. */
static int64_t filing_id(const struct step *step)
{
    return step->het_job > 0 && step->het_job < step->job &&
                   step->job - step->het_job < MAX_COMPONENTS
               ? step->het_job
               : step->job;
}

/* A step is troubled from the first part that is, or whose builds are unlike an earlier one's. */
static int64_t update_step_row(struct store *store, const struct step *step, int64_t builds,
                               bool *troubled)
{
    int64_t key = 0, now = clock_wall();
    bool same = false;
    store_each (row, store,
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
        store_run(store, "UPDATE step SET time = ?, troubled = ?, builds = ? WHERE key = ?",
                  NUMBER(now), NUMBER(*troubled), NUMBER(builds), NUMBER(key));
    return key;
}

static int64_t insert_step_row(struct store *store, const struct step *step, int64_t builds,
                               bool troubled)
{
    return store_number(
        store, 0,
        "INSERT INTO step VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?, ?) RETURNING key",
        NUMBER(step->job), NUMBER(step->restart), NUMBER(step->id), NUMBER(step->uid),
        NUMBER(step->array_job), NUMBER(step->array_task), NUMBER(step->started),
        NUMBER(clock_wall()), NUMBER(troubled), NUMBER(builds), NUMBER(step->generation),
        NUMBER(step->submitted));
}

void jobs_load_notes(struct hub *hub, int64_t key, struct findings *notes)
{
    store_each (row, &hub->store, "SELECT notes FROM step WHERE key = ?", NUMBER(key)) {
        auto_json json_object *body = row_json(row, 0);
        json_findings(body, notes);
    }
}

void jobs_note(struct hub *hub, int64_t key, const char *subject, const struct findings *findings)
{
    auto_json json_object *body = json_object_new_object();
    auto_findings struct findings notes = {0};
    jobs_load_notes(hub, key, &notes);
    for (size_t i = notes.count; i-- > 0;)
        if (text_equal(notes.at[i].subject, subject) || i + MAX_NOTES < notes.count)
            findings_remove(&notes, i);
    findings_append(&notes, findings);
    json_set_findings(body, &notes);
    store_run(&hub->store, "UPDATE step SET notes = ?, troubled = troubled OR ? WHERE key = ?",
              TEXT(json_write(body)), NUMBER(findings_reach(findings, SEVERITY_WARN)), NUMBER(key));
}

static bool note_unwell_nodes(struct hub *hub, int64_t key, const struct step *script)
{
    auto_findings struct findings unwell = {0};
    struct surroundings around = roster_surroundings(hub);
    allocation_explain(script->nodelist, &around, &unwell);
    if (unwell.count)
        jobs_note(hub, key, NULL, &unwell);
    return unwell.count;
}

/* A restarted daemon cannot find again all that the last one found. */
static void keep_earlier_findings(struct hub *hub, int64_t key, const struct node *node,
                                  struct part *part, json_object *event)
{
    auto_findings struct findings earlier = {0};
    store_each (row, &hub->store, "SELECT body FROM part WHERE step = ? AND world = ? AND node = ?",
                NUMBER(key), TEXT(json_text(event, "world")), TEXT(node->name)) {
        auto_json json_object *body = row_json(row, 0);
        json_findings(body, &earlier);
    }
    array_each (finding, &earlier)
        if (!findings_find(&part->findings, finding->code))
            findings_copy(&part->findings, finding);
    json_set_findings(event, &part->findings);
}

void jobs_store_part(struct hub *hub, const struct node *node, json_object *event)
{
    struct part part = {0};
    part_from_json(&part, event);
    text_set(part.node, node->name);
    struct job_identity run = identity_of_part(&hub->store, filing_id(&part.step), &part);
    part.step.generation = run.generation;
    struct step filed = part.step;
    filed.job = run.job;
    filed.submitted = run.submitted;
    int64_t builds = builds_digest(&part);
    bool troubled = findings_reach(&part.findings, SEVERITY_WARN) || part_has_failed_task(&part) ||
                    part.lost.count;
    int64_t key = update_step_row(&hub->store, &filed, builds, &troubled);
    if (!key) {
        key = insert_step_row(&hub->store, &filed, builds, troubled);
        troubled |= !step_has_ranks(&filed) && note_unwell_nodes(hub, key, &filed);
    }
    if (filed.job != part.step.job)
        store_run(&hub->store, "INSERT OR IGNORE INTO component VALUES (?, ?)", NUMBER(key),
                  NUMBER(part.step.job));
    if (part.resumed)
        keep_earlier_findings(hub, key, node, &part, event);
    store_run(&hub->store,
              "INSERT INTO part VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET body = excluded.body",
              NUMBER(key), TEXT(json_text(event, "world")), TEXT(node->name),
              TEXT(json_write(event)));
    array_each (code, &part.told)
        jobs_mark_told(hub, key, &part.step, *code);
    teller_notice(hub, key, troubled || part.holding || (part.step.report && part.seats));
    if (part.ended) {
        vigil_notice_end(hub, filed.job);
        outcomes_notice_end(hub, key);
    }
    shelf_put(hub, key, &part);
    part_free(&part);
}

int64_t jobs_batch_of(struct hub *hub, const struct step *step)
{
    return store_number(&hub->store, 0,
                        "SELECT key FROM step WHERE job = ? AND restart = ? AND id = ? AND uid = ? "
                        "AND generation = ?",
                        NUMBER(step_job(step)), NUMBER(step->restart), NUMBER(STEP_BATCH),
                        NUMBER(step->uid), NUMBER(step->generation));
}

static int compare_parts(const void *a, const void *b)
{
    int64_t first = ((const struct part *)a)->step.node_index;
    int64_t second = ((const struct part *)b)->step.node_index;
    return (first > second) - (first < second);
}

static void read_parts(struct hub *hub, int64_t key, struct parts *parts)
{
    int64_t generation =
        store_number(&hub->store, 0, "SELECT generation FROM step WHERE key = ?", NUMBER(key));
    store_each (row, &hub->store, "SELECT node, body FROM part WHERE step = ?", NUMBER(key)) {
        auto_json json_object *body = row_json(row, 1);
        struct part *part = body ? array_push(parts) : NULL;
        if (!part)
            continue;
        text_set(part->node, row_text(row, 0));
        part_from_json(part, body);
        part->step.generation = generation;
    }
    shelf_offer(hub, key, parts);
}

void jobs_load(struct hub *hub, int64_t key, struct parts *parts)
{
    if (!shelf_lend(hub, key, parts))
        read_parts(hub, key, parts);
    array_sort(parts, compare_parts);
}

void jobs_verdict(struct hub *hub, int64_t key, const struct parts *parts, struct findings *out)
{
    auto_findings struct findings notes = {0};
    CLEANUP(parts_free) struct parts script = {0};
    struct surroundings around = roster_surroundings(hub);
    jobs_load_notes(hub, key, &notes);
    if (parts->at[0].step.unheard)
        jobs_load(hub, jobs_batch_of(hub, &parts->at[0].step), &script);
    around.script = script.at;
    verdict_build(parts, &notes, &around, out);
    findings_redact(out, hub, (uid_t)parts->at[0].step.uid);
}

void jobs_keep_untold(struct hub *hub, const struct step *step, struct findings *findings)
{
    bool speaks = findings->count &&
                  config_speaks_to(&hub->service.config, (uid_t)step->uid, step->partition);
    for (size_t i = findings->count; i-- > 0;) {
        const struct finding *finding = &findings->at[i];
        if (!speaks || !verdict_is_news(finding) ||
            jobs_was_told(hub, step, finding->code, finding->severity))
            findings_remove(findings, i);
    }
}

bool jobs_was_told(struct hub *hub, const struct step *step, const char *code,
                   enum severity severity)
{
    struct label scope = told_scope(step, severity);
    return store_number(&hub->store, 0, "SELECT 1 FROM told WHERE scope = ? AND code = ?",
                        TEXT(scope.text), TEXT(code));
}

/* A node gives the code alone, so it counts at either severity. */
void jobs_mark_told(struct hub *hub, int64_t key, const struct step *step, const char *code)
{
    for (enum severity severity = SEVERITY_WARN; severity <= SEVERITY_FAIL; severity++) {
        struct label scope = told_scope(step, severity);
        store_run(&hub->store, "INSERT OR IGNORE INTO told VALUES (?, ?, ?)", TEXT(scope.text),
                  TEXT(code), NUMBER(key));
    }
    if (sqlite3_changes(hub->store.db))
        metrics_count_told(hub, code);
}

void jobs_flush(struct hub *hub, const struct parts *parts)
{
    auto_names struct names names = {0};
    /* So many orders would take longer than the second for which nodes put news off. */
    if (parts->count && parts->at[0].step.node_count >= VAST)
        return;
    if (parts->count && step_has_ranks(&parts->at[0].step))
        hostlist_expand(&names, text_or(parts_nodelist(parts), ""));
    array_each (part, parts)
        if (!part->ended)
            names_add(&names, part->node);
    array_each (name, &names) {
        struct node *node = cluster_find(&hub->cluster, *name);
        if (node)
            roster_order_type(node, "flush");
    }
}

void jobs_address(json_object *order, const struct step *step)
{
    json_set_number(order, "job", step->job);
    json_set_number(order, "restart", step->restart);
    json_set_number(order, "step", step->id);
    json_set_number(order, "uid", step->uid);
    json_set_number(order, "submitted", step->submitted);
}

void jobs_order(struct hub *hub, const struct part *part, const char *type, json_object *order)
{
    struct node *node = cluster_find(&hub->cluster, part->node);
    json_set_text(order, "type", type);
    jobs_address(order, &part->step);
    if (node)
        roster_order(node, order);
    else
        json_drop(&order);
}
