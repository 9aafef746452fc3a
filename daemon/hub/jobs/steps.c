#include "hub/jobs/steps.h"

#include "finding/codes.h"
#include "hub/cluster/node_session.h"
#include "hub/cluster/node_table.h"
#include "hub/core/privacy.h"
#include "hub/core/service.h"
#include "hub/db/steps.h"
#include "hub/jobs/step_cache.h"

static int64_t *shown_counts; /* by row of `codes` */

static int compare_parts(const void *a, const void *b)
{
    int64_t first = ((const struct step_report *)a)->step.node_index;
    int64_t second = ((const struct step_report *)b)->step.node_index;
    return (first > second) - (first < second);
}

void steps_load(int64_t key, struct step_reports *reports)
{
    if (!step_cache_lend(key, reports)) {
        db_reports_load(key, reports);
        step_cache_offer(key, reports);
    }
    array_sort(reports, compare_parts);
}

void steps_verdict(int64_t key, const struct step_reports *reports, struct findings *out)
{
    auto_findings struct findings notes = {0};
    CLEANUP(step_reports_free) struct step_reports script = {0};
    struct node_lookup around = node_table_lookup();
    db_step_load_notes(key, &notes);
    if (reports->at[0].step.unheard)
        steps_load(db_step_batch_key(&reports->at[0].step), &script);
    around.script = script.at;
    verdict_build(reports, &notes, &around, out);
    findings_redact(out, (uid_t)reports->at[0].step.uid);
}

void steps_keep_unshown(const struct step *step, struct findings *findings)
{
    bool speaks =
        findings->count && config_speaks_to(hub_config(), (uid_t)step->uid, step->partition);
    for (size_t i = findings->count; i-- > 0;) {
        const struct finding *finding = &findings->at[i];
        if (!speaks || !verdict_is_news(finding) ||
            steps_was_shown(step, finding->code, finding->severity))
            findings_remove(findings, i);
    }
}

bool steps_was_shown(const struct step *step, const char *code, enum severity severity)
{
    struct label scope = told_scope(step, severity);
    return db_was_shown(scope.text, code);
}

/* A node gives the code alone, so it counts at either severity. */
void steps_mark_shown(int64_t key, const struct step *step, const char *code)
{
    const struct code *known = code_find(code);
    db_mark_shown(key, told_scope(step, SEVERITY_WARN).text, code);
    if (!db_mark_shown(key, told_scope(step, SEVERITY_FAIL).text, code) || !known->name)
        return;
    if (!shown_counts)
        shown_counts = xcalloc(code_table_size, sizeof *shown_counts);
    shown_counts[known - codes]++;
}

int64_t steps_shown_count(size_t row)
{
    return shown_counts ? shown_counts[row] : 0;
}

void steps_flush(const struct step_reports *reports)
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
        struct node *node = cluster_find(node_table(), *name);
        if (node)
            node_send_command_type(node, "flush");
    }
}

void steps_address(json_object *command, const struct step *step)
{
    json_set_number(command, "job", step->job);
    json_set_number(command, "restart", step->restart);
    json_set_number(command, "step", step->id);
    json_set_number(command, "uid", step->uid);
    json_set_number(command, "submitted", step->submitted);
}

void steps_send_command(const struct step_report *report, const char *type, json_object *command)
{
    struct node *node = cluster_find(node_table(), report->node);
    json_set_text(command, "type", type);
    steps_address(command, &report->step);
    if (node)
        node_send_command(node, command);
    else
        json_drop(&command);
}
