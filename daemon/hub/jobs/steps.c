/* Stored steps: their reports, their verdicts, and commands to their nodes. */
#include "hub/jobs/steps.h"

#include "hub/cluster/node_session.h"
#include "hub/cluster/node_table.h"
#include "hub/core/privacy.h"
#include "hub/core/service.h"
#include "hub/db/hangs.h"
#include "hub/db/steps.h"
#include "hub/jobs/step_cache.h"

void steps_load(int64_t key, struct step_reports *reports)
{
    step_cache_load(key, reports);
}

/* The latest end of the job's other steps of srun's. */
static int64_t other_steps_until(int64_t key, const struct step *own)
{
    int64_t keys[MAX_STEPS_SHOWN], total, until = 0;
    struct step_filter filter = {{step_job(own), -1, -1}, own->uid, own->generation};
    for (size_t i = db_steps_select(&filter, keys, &total); i-- > 0 && until < INT64_MAX;) {
        CLEANUP(step_reports_free) struct step_reports other = {0};
        if (keys[i] != key)
            steps_load(keys[i], &other);
        array_each (report, &other)
            if (step_has_ranks(&report->step) && report->step.restart == own->restart)
                until = max64(until, report->ended ? report->ended : INT64_MAX);
    }
    return until;
}

void steps_verdict(int64_t key, const struct step_reports *reports, struct findings *out)
{
    auto_findings struct findings notes = {0};
    CLEANUP(step_reports_free) struct step_reports script = {0};
    CLEANUP(verdict_states_free) struct verdict_states hangs = {0};
    struct node_lookup lookup = node_table_lookup();
    db_step_load_notes(key, &notes);
    db_hangs_load(key, &hangs);
    verdict_states_to_notes(reports, &hangs, &notes);
    if (reports->at[0].step.unheard)
        steps_load(db_step_batch_key(&reports->at[0].step), &script);
    lookup.script = script.at;
    if (reports->at[0].peer_wait.since)
        lookup.other_steps_until = other_steps_until(key, &reports->at[0].step);
    verdict_build(reports, &notes, &lookup, out);
    findings_redact(out, (uid_t)reports->at[0].step.uid);
}

void steps_flush(const struct step_reports *reports)
{
    auto_names struct names names = {0};
    /* So many commands would take longer than the second by which nodes delay a report. */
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
            node_send_command(node, &(struct node_command){COMMAND_FLUSH});
    }
}

void steps_send_command(const struct step_report *report, struct node_command *command)
{
    struct node *node = cluster_find(node_table(), report->node);
    command->step = step_address_of(&report->step);
    if (node)
        node_send_command(node, command);
}
