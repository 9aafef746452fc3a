/* Stores a step report, and passes it on to the modules that follow steps. */
#include "hub/jobs/step_ingest.h"

#include "hub/cluster/node_table.h"
#include "hub/core/service.h"
#include "hub/db/allocations.h"
#include "hub/db/hits.h"
#include "hub/db/identity.h"
#include "hub/db/steps.h"
#include "hub/jobs/hang_monitor.h"
#include "hub/jobs/outcomes.h"
#include "hub/jobs/requeuer.h"
#include "hub/jobs/slow_monitor.h"
#include "hub/jobs/step_cache.h"
#include "hub/jobs/user_messages.h"
#include "job/build_ids.h"
#include "job/check_in.h"
#include "job/node_failure.h"

#define MAX_COMPONENTS 128

/* A heterogeneous job is kept under its first component's id. */
static int64_t filing_id(const struct step *step)
{
    return step->het_job > 0 && step->het_job < step->job &&
                   step->job - step->het_job < MAX_COMPONENTS
               ? step->het_job
               : step->job;
}

static bool note_unhealthy_nodes(int64_t key, const struct step *script)
{
    auto_findings struct findings faults = {0};
    struct node_lookup lookup = node_table_lookup();
    allocation_explain(script->nodelist, &lookup, &faults);
    if (faults.count)
        db_step_set_notes(key, NULL, &faults);
    return faults.count;
}

/* A restarted daemon cannot repeat all the findings of the previous one. */
static void keep_earlier_findings(int64_t key, const char *world, struct step_report *report)
{
    auto_findings struct findings earlier = {0};
    db_report_load_findings(key, world, report->node, &earlier);
    array_each (finding, &earlier)
        if (!findings_find(&report->findings, finding->code))
            findings_copy(&report->findings, finding);
}

/* Looks for a hit by a node's own fault, from the time `since` on. */
struct direct_hit {
    int64_t since;
    bool found;
};

static void find_direct_hit(const struct hit *hit, void *context)
{
    struct direct_hit *direct = context;
    direct->found |= hit->time >= direct->since && !text_equal(hit->code, CODE_MODULE_FAILING);
}

/* A job that a module's failing member has told is not told again by a healthy one. Returns whether
 * the report has lost such a notice. */
static bool drop_repeated_notice(const struct step *filed, struct step_report *report)
{
    const struct finding *notice = findings_find(&report->findings, CODE_MODULE_FAILING);
    if (!notice || !node_failure_is_notice(notice))
        return false;
    struct direct_hit direct = {finding_since(notice) - hub_config()->module_window};
    db_hits_of_run(filed->job, filed->uid, filed->generation, find_direct_hit, &direct);
    if (direct.found)
        findings_drop(&report->findings, CODE_MODULE_FAILING);
    return direct.found;
}

/* The stored text keeps the members that a later release has added. */
static void store_report(int64_t key, const struct step *filed, const char *world,
                         struct step_report *report, const char *text)
{
    auto_json json_object *amended = NULL;
    if (report->resumed)
        keep_earlier_findings(key, world, report);
    if (drop_repeated_notice(filed, report) || report->resumed) {
        amended = json_parse(text, strlen(text));
        json_set_findings(amended, &report->findings);
    }
    db_report_store(key, world, report->node, amended ? json_write(amended) : text);
}

void step_ingest(const struct node *node, struct node_event *event, const char *text)
{
    struct step_report report = event->step;
    event->step = (struct step_report){0};
    text_set(report.node, node->name);
    struct job_identity run = identity_of_report(filing_id(&report.step), &report);
    report.step.generation = run.generation;
    struct step filed = report.step;
    filed.job = run.job;
    filed.submitted = run.submitted;
    int64_t builds = build_ids_digest(&report);
    bool has_problem = findings_reach(&report.findings, SEVERITY_WARN) ||
                       step_report_has_failed_task(&report) || report.lost.count ||
                       report.torchrun.outcome == TORCHRUN_FAILED;
    int64_t key = db_step_update(&filed, builds, &has_problem);
    if (!key) {
        key = db_step_insert(&filed, builds, has_problem);
        has_problem |= !step_has_ranks(&filed) && note_unhealthy_nodes(key, &filed);
    }
    if (filed.job != report.step.job)
        db_step_add_component(key, report.step.job);
    db_allocation_update(key, &report);
    store_report(key, &filed, event->world, &report, text);
    array_each (id, &report.shown)
        user_messages_shown(key, &report.step, *id);
    array_each (finding, &report.findings)
        if (node_failure_is_notice(finding))
            db_hit_add(&filed, node_failure_place(&report, finding), finding);
    user_messages_notice(key, has_problem || report.holding || report.peer_wait.overdue ||
                                  (report.step.report && report.placement));
    if (has_problem || report.script_held || report.shown.count)
        requeuer_notice(&report.step);
    slow_monitor_notice(filed.job, &report);
    if (report.ended) {
        hang_monitor_notice_end(filed.job);
        outcomes_notice_end(key);
    }
    step_cache_put(key, &report);
    step_report_free(&report);
}
