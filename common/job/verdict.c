/* Merges the nodes' findings with the launch, check-in and crash analyses. */
#include "job/verdict.h"

#include "binding/layout.h"
#include "finding/merge.h"
#include "job/build_ids.h"
#include "job/check_in.h"
#include "job/crash.h"
#include "job/missing_peers.h"
#include "job/node_failure.h"
#include "job/training_crash.h"
#include "procfs/meminfo.h"
#include "proto/job_name.h"

static bool all_nodes_reported(const struct step_reports *reports)
{
    int64_t nodes = 0;
    array_each (report, reports)
        nodes += !report->external;
    return nodes && nodes >= reports->at[0].step.node_count;
}

bool verdict_launch_is_in(const struct step_reports *reports)
{
    array_each (report, reports)
        if (report->launch <= LAUNCH_UNCONFIRMED && !report->ended)
            return false;
    return all_nodes_reported(reports);
}

bool verdict_starts_nowhere(const struct step_reports *reports)
{
    array_each (report, reports)
        if (report->launch != LAUNCH_FAILED || report->proxy || !step_has_ranks(&report->step))
            return false;
    return reports->count >= LARGE_NODE_COUNT && all_nodes_reported(reports);
}

bool verdict_has_ended(const struct step_reports *reports)
{
    array_each (report, reports)
        if (!report->ended)
            return false;
    return all_nodes_reported(reports);
}

bool verdict_is_changing(const struct step_reports *reports)
{
    array_each (report, reports)
        if (!report->ended != !reports->at[0].ended)
            return true;
    return !all_nodes_reported(reports);
}

const char *verdict_state(const struct step_reports *reports, const struct findings *found)
{
    bool failed = false, running = false;
    array_each (report, reports) {
        failed |= step_report_has_failed_task(report) || (report->proxy && report->lost.count) ||
                  (report->ended && !report->tasks.count && !report->external) ||
                  (report->launch == LAUNCH_FAILED && (report->proxy || !report->ended));
        running |= !report->ended;
    }
    auto_free char *request = crash_by_request(reports);
    if (running && !verdict_starts_nowhere(reports))
        return "running";
    return request && !findings_reach(found, SEVERITY_FAIL) ? "killed"
           : failed                                         ? "failed"
                                                            : "completed";
}

bool verdict_is_news(const struct finding *finding)
{
    return finding->severity > SEVERITY_INFO && !finding_is_about_world(finding) &&
           !(text_equal(finding->code, CODE_CRASH_EXIT) && finding->blame == BLAME_JOB &&
             !finding_evidence(finding, "framework"));
}

/* A note with a subject is about an MPI world. */
static bool is_check_in_note(const struct finding *note)
{
    return text_equal(note->code, CODE_LAUNCH_NO_CHECK_IN) && !note->subject;
}

/* srun reports the nodes that have not answered it, and a daemon the tasks that have not reached
 * exec. If all of them started later, that is no failure. */
static void judge_check_in(const struct step_reports *reports, const struct findings *notes,
                           const struct node_lookup *lookup, struct findings *out)
{
    struct missing_nodes missing = {.node_count = reports->at[0].step.node_count};
    bool all_started = all_nodes_reported(reports);
    array_each (note, notes)
        if (is_check_in_note(note))
            missing_nodes_add(&missing, note, NULL);
    array_each (report, reports) {
        const struct finding *own = findings_find(&report->findings, CODE_LAUNCH_NO_CHECK_IN);
        if (own)
            missing_nodes_add(&missing, own, report->node);
        all_started &= (report->tasks.count || report->external) &&
                       !(own && own->severity == SEVERITY_FAIL) &&
                       (own || !step_report_has_failed_task(report) ||
                        !names_has(&missing.nodes, report->node));
    }
    if (all_started)
        missing_nodes_report_late(&missing, out);
    else
        missing_nodes_explain(&missing, lookup, out);
    missing_nodes_free(&missing);
}

/* Only a step's first node looks for a fault of the whole step before exec. The fault holds too on
 * the nodes that have succeeded before their deferred check, which have no build ids. */
static void extend_to_unchecked(const struct step_reports *reports, const struct finding *finding,
                                struct merge *merge)
{
    array_each (report, reports) {
        auto_ranges struct ranges ranks = {0};
        auto_findings struct findings own = {0};
        if (report->launch != LAUNCH_CLEAN || report->builds.count)
            continue;
        struct finding *copy = findings_copy(&own, finding);
        step_report_ranks(report, &ranks);
        finding_set_ranks(copy, &ranks);
        if (copy)
            merge_add(merge, report->node, copy);
    }
}

void verdict_build(const struct step_reports *reports, const struct findings *notes,
                   const struct node_lookup *lookup, struct findings *out)
{
    struct merge merge = {0};
    size_t examined = 0;
    if (!reports->count)
        return;
    array_each (report, reports) {
        examined += report->launch >= LAUNCH_CLEAN;
        array_each (finding, &report->findings) {
            if (!text_equal(finding->code, CODE_LAUNCH_NO_CHECK_IN))
                merge_add(&merge, node_failure_place(report, finding), finding);
            if (!report->step.node_index && report->builds.count && !report->proxy &&
                text_equal(finding->code, CODE_LAUNCH_MPI_MISMATCH))
                extend_to_unchecked(reports, finding, &merge);
        }
    }
    /* Where ranks run different programs, a node without a finding may not have needed the file. */
    const struct step *step = &reports->at[0].step;
    merge_finish(&merge, step->het_step || step->multi_prog ? 0 : examined, out);
    array_each (note, notes)
        if (!is_check_in_note(note))
            findings_copy(out, note);
    judge_check_in(reports, notes, lookup, out);
    build_ids_judge(reports, out);
    if (!training_crash_judge(reports, lookup, out) && !crash_judge_mpirun(reports, lookup, out))
        crash_judge(reports, lookup, out);
    missing_peers_judge(reports, lookup, out);
    findings_sort(out);
}

static void rule_out_memory(const struct step_reports *reports, struct names *out)
{
    const struct step_report *lowest = NULL;
    bool same_mode = true;
    array_each (report, reports) {
        if (report->memory_available < 0)
            return;
        same_mode &= report->overcommit == reports->at[0].overcommit;
        if (!lowest || report->memory_available < lowest->memory_available)
            lowest = report;
    }
    if (!lowest)
        return;
    const char *mode = same_mode ? overcommit_name(lowest->overcommit) : "not the same on all";
    names_printf(out, "every node had at least %s of memory available at launch%s%s",
                 text_size(lowest->memory_available).text, mode ? "; overcommit: " : "",
                 text_or(mode, ""));
}

static void rule_out_files(int64_t libraries, struct names *out)
{
    if (libraries > 0)
        names_printf(out, "the program and its %lld %s are on every node", (long long)libraries,
                     text_plural((uint64_t)libraries, "library", "libraries"));
    else
        names_add(out, "the program is on every node");
}

static void rule_out(const struct step_reports *reports, const struct findings *found,
                     bool with_binding, struct names *out)
{
    if (!all_nodes_reported(reports) || !step_has_ranks(&reports->at[0].step))
        return;
    size_t clean = 0, started = 0, identified = 0, mpi = 0, proxies = 0;
    struct placement_summary placement = {0};
    array_each (report, reports) {
        clean += report->launch == LAUNCH_CLEAN;
        started += report->tasks.count || report->external;
        identified += report->builds.count > 0;
        mpi += report->mpi != 0;
        proxies += report->proxy && !report->placement && !report->external;
        placement_summarize(report->placement, &placement);
    }
    if (started < reports->count)
        return;
    if (!findings_have(found, CODE_LAUNCH_NO_CHECK_IN, SEVERITY_FAIL))
        names_add(out, "tasks started on every node");
    if (clean == reports->count)
        rule_out_files(reports->at[0].libraries, out);
    if (identified == reports->count && identified > 1 &&
        !findings_find(found, CODE_LAUNCH_DIFFERS))
        names_printf(out, "%s are the same builds on every node",
                     clean == reports->count ? "its files" : "the files that were found");
    if (!findings_find(found, CODE_LAUNCH_MEMORY))
        rule_out_memory(reports, out);
    if (mpi == reports->count && !findings_find(found, CODE_LAUNCH_FABRIC))
        names_add(out, "no node lacked a fabric resource");
    if (with_binding && !proxies && !placement.inconclusive &&
        !findings_have_family(found, FAMILY_BINDING, SEVERITY_WARN))
        names_add(out, placement.busy ? "the ranks' binding is fine"
                                      : "the ranks' binding is fine for one thread each");
}

void verdict_ruled_out(const struct step_reports *reports, const struct findings *found,
                       struct names *out)
{
    rule_out(reports, found, true, out);
}

void verdict_add_layouts(const struct step_reports *reports, const struct node_lookup *lookup,
                         struct layouts *layouts, struct placement_summary *summary)
{
    array_each (report, reports) {
        auto_json json_object *placement = step_report_placement(report);
        placement_summarize(placement, summary);
        layouts_add(layouts, report->node, lookup->node(lookup->context, report->node).shape,
                    placement);
    }
}

void verdict_report(const struct step_reports *reports, const struct node_lookup *lookup,
                    const struct findings *found, struct buf *out)
{
    const struct step *step = &reports->at[0].step;
    SCOPED(layout_set, set);
    auto_names struct names passed = {0};
    auto_findings struct findings quiet = {0};
    struct placement_summary placement = {0};
    verdict_add_layouts(reports, lookup, &set.layouts, &placement);
    layouts_finish(&set.layouts);
    /* With the hub away each node reports for itself, and the first gives the heading. */
    if (step_has_ranks(step) && !reports->at[0].proxy && (reports->count > 1 || !step->node_index))
        buf_printf(
            out, "rollcall: step %s has %lld %s on %lld %s\n", step_name(step).text,
            (long long)step->task_count, text_plural((uint64_t)step->task_count, "task", "tasks"),
            (long long)step->node_count, text_plural((uint64_t)step->node_count, "node", "nodes"));
    layouts_render(&set.layouts, "rollcall: ", MAX_REPORT_ROWS, out);
    rule_out(reports, found, false, &passed); /* the binding has a finding of its own below */
    array_each (sentence, &passed)
        buf_printf(out, "rollcall: checked: %s\n", *sentence);
    array_each (finding, found)
        if (finding->severity == SEVERITY_INFO)
            findings_copy(&quiet, finding);
    if (!findings_have_family(found, FAMILY_BINDING, SEVERITY_INFO))
        placement_approve(&placement, &quiet);
    findings_render(&quiet, out);
}
