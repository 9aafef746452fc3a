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
    struct node_lookup around = roster_surroundings(hub);
    allocation_explain(script->nodelist, &around, &unwell);
    if (unwell.count)
        jobs_note(hub, key, NULL, &unwell);
    return unwell.count;
}

/* A restarted daemon cannot find again all that the last one found. */
static void keep_earlier_findings(struct hub *hub, int64_t key, const struct node *node,
                                  struct step_report *report, json_object *event)
{
    auto_findings struct findings earlier = {0};
    store_each (row, &hub->store, "SELECT body FROM part WHERE step = ? AND world = ? AND node = ?",
                NUMBER(key), TEXT(json_text(event, "world")), TEXT(node->name)) {
        auto_json json_object *body = row_json(row, 0);
        json_findings(body, &earlier);
    }
    array_each (finding, &earlier)
        if (!findings_find(&report->findings, finding->code))
            findings_copy(&report->findings, finding);
    json_set_findings(event, &report->findings);
}

void jobs_store_part(struct hub *hub, const struct node *node, json_object *event)
{
    struct step_report report = {0};
    step_report_from_json(&report, event);
    text_set(report.node, node->name);
    struct job_identity run = identity_of_part(&hub->store, filing_id(&report.step), &report);
    report.step.generation = run.generation;
    struct step filed = report.step;
    filed.job = run.job;
    filed.submitted = run.submitted;
    int64_t builds = build_ids_digest(&report);
    bool troubled = findings_reach(&report.findings, SEVERITY_WARN) ||
                    step_report_has_failed_task(&report) || report.lost.count;
    int64_t key = update_step_row(&hub->store, &filed, builds, &troubled);
    if (!key) {
        key = insert_step_row(&hub->store, &filed, builds, troubled);
        troubled |= !step_has_ranks(&filed) && note_unwell_nodes(hub, key, &filed);
    }
    if (filed.job != report.step.job)
        store_run(&hub->store, "INSERT OR IGNORE INTO component VALUES (?, ?)", NUMBER(key),
                  NUMBER(report.step.job));
    if (report.resumed)
        keep_earlier_findings(hub, key, node, &report, event);
    store_run(&hub->store,
              "INSERT INTO part VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET body = excluded.body",
              NUMBER(key), TEXT(json_text(event, "world")), TEXT(node->name),
              TEXT(json_write(event)));
    array_each (code, &report.told)
        jobs_mark_told(hub, key, &report.step, *code);
    teller_notice(hub, key, troubled || report.holding || (report.step.report && report.seats));
    if (report.ended) {
        vigil_notice_end(hub, filed.job);
        outcomes_notice_end(hub, key);
    }
    shelf_put(hub, key, &report);
    step_report_free(&report);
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
    int64_t first = ((const struct step_report *)a)->step.node_index;
    int64_t second = ((const struct step_report *)b)->step.node_index;
    return (first > second) - (first < second);
}

static void read_parts(struct hub *hub, int64_t key, struct step_reports *reports)
{
    int64_t generation =
        store_number(&hub->store, 0, "SELECT generation FROM step WHERE key = ?", NUMBER(key));
    store_each (row, &hub->store, "SELECT node, body FROM part WHERE step = ?", NUMBER(key)) {
        auto_json json_object *body = row_json(row, 1);
        struct step_report *report = body ? array_push(reports) : NULL;
        if (!report)
            continue;
        text_set(report->node, row_text(row, 0));
        step_report_from_json(report, body);
        report->step.generation = generation;
    }
    shelf_offer(hub, key, reports);
}

void jobs_load(struct hub *hub, int64_t key, struct step_reports *reports)
{
    if (!shelf_lend(hub, key, reports))
        read_parts(hub, key, reports);
    array_sort(reports, compare_parts);
}

void jobs_verdict(struct hub *hub, int64_t key, const struct step_reports *reports,
                  struct findings *out)
{
    auto_findings struct findings notes = {0};
    CLEANUP(step_reports_free) struct step_reports script = {0};
    struct node_lookup around = roster_surroundings(hub);
    jobs_load_notes(hub, key, &notes);
    if (reports->at[0].step.unheard)
        jobs_load(hub, jobs_batch_of(hub, &reports->at[0].step), &script);
    around.script = script.at;
    verdict_build(reports, &notes, &around, out);
    findings_redact(out, hub, (uid_t)reports->at[0].step.uid);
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

void jobs_flush(struct hub *hub, const struct step_reports *reports)
{
    auto_names struct names names = {0};
    /* So many orders would take longer than the second for which nodes put news off. */
    if (reports->count && reports->at[0].step.node_count >= LARGE_NODE_COUNT)
        return;
    if (reports->count && step_has_ranks(&reports->at[0].step))
        hostlist_expand(&names, text_or(step_reports_nodelist(reports), ""));
    array_each (report, reports)
        if (!report->ended)
            names_add(&names, report->node);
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

void jobs_order(struct hub *hub, const struct step_report *report, const char *type,
                json_object *order)
{
    struct node *node = cluster_find(&hub->cluster, report->node);
    json_set_text(order, "type", type);
    jobs_address(order, &report->step);
    if (node)
        roster_order(node, order);
    else
        json_drop(&order);
}
