#include "hub/jobs/job_inventory.h"

#include "hub/jobs/inventory_hints.h"

/* A node may notice a new driver only after a step has started. */
#define NOTICED_WITHIN MINUTE

/* The time at which the inventory of the step's nodes counts. */
static int64_t inventory_time(const struct step_reports *reports)
{
    int64_t started = reports->at[0].step.started;
    return max64(started, min64(step_reports_ended(reports), started + NOTICED_WITHIN));
}

/* NULL if it is not known. */
static const char *job_name_of(const struct step_reports *reports)
{
    array_each (report, reports)
        if (text_or(report->step.job_name, NULL))
            return report->step.job_name;
    return NULL;
}

static const char *nodes_of(const struct step_reports *reports)
{
    return text_or(step_reports_nodelist(reports), reports->at[0].node);
}

void job_inventory_record(int64_t job, const struct step_reports *reports,
                          const struct findings *found, enum ending ending)
{
    const struct step *step = &reports->at[0].step;
    const char *name = job_name_of(reports);
    if (ending != ENDING_PASSED) {
        /* A script may succeed although one of its steps has failed. */
        if (step_has_ranks(step) &&
            (ending == ENDING_STEP_FAILED || findings_reach(found, SEVERITY_FAIL)))
            db_success_exclude(job, step);
    } else if (name && (!step_has_ranks(step) || !db_step_batch_key(step))) {
        auto_free char *nodes = xstrdup(nodes_of(reports));
        db_success_add(step, name, &(struct success){job, inventory_time(reports), nodes});
    }
}

static void survey_nodes(struct inventory_survey *survey, const char *hostlist, int64_t time)
{
    auto_names struct names nodes = {0};
    struct inventory_state state;
    hostlist_expand(&nodes, hostlist);
    array_each (node, &nodes) {
        db_inventory_load(*node, time, &state);
        inventory_survey_add(survey, *node, false, &state);
    }
    inventory_survey_unify(survey);
}

static void add_hints(const struct step_reports *reports, const struct inventory_choice *choice,
                      struct findings *out)
{
    CLEANUP(inventory_survey_free)
    struct inventory_survey failed = {*choice}, succeeded = {*choice};
    const struct step *step = &reports->at[0].step;
    const char *name = job_name_of(reports);
    int64_t ended = step_reports_ended(reports);
    struct success success;
    survey_nodes(&failed, nodes_of(reports), inventory_time(reports));
    inventory_hints_differ(&failed, out);
    if (!name || !db_success_find(step->uid, name, ended ? ended : INT64_MAX, &success))
        return;
    survey_nodes(&succeeded, success.nodes, success.time);
    inventory_hints_changed(&failed, &succeeded, name, &success, out);
    free(success.nodes);
}

void job_inventory_hints(const struct job_query *query, struct findings *out)
{
    struct inventory_choice choice;
    for (size_t i = query->count; i-- > 0;) {
        const struct queried_step *step = &query->steps[i];
        size_t first = out->count;
        inventory_hints_choose(&step->findings, &choice);
        if (!choice.count)
            continue;
        add_hints(&step->reports, &choice, out);
        int64_t restart = job_query_restart(step);
        for (size_t added = first; added < out->count; added++) {
            finding_set_text(&out->at[added], "step", step_name(&step->reports.at[0].step).text);
            if (restart)
                finding_set_number(&out->at[added], "restart", restart);
        }
        if (out->count > first)
            finding_advise(&out->at[out->count - 1],
                           "This need not be the cause. To try other nodes, see which have what: "
                           "rollcall inventory");
        return;
    }
}
