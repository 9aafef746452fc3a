#include "job/verdict.h"

#include "binding/layout.h"
#include "finding/merge.h"
#include "hang/verdict_state.h"
#include "job/build_ids.h"
#include "job/check_in.h"
#include "job/crash.h"
#include "procfs/meminfo.h"
#include "proto/job_name.h"

static bool is_whole(const struct step_reports *reports)
{
    int64_t nodes = 0;
    array_each (report, reports)
        nodes += !report->guest;
    return nodes && nodes >= reports->at[0].step.node_count;
}

bool verdict_launch_is_in(const struct step_reports *reports)
{
    array_each (report, reports)
        if (report->launch <= LAUNCH_UNCONFIRMED && !report->ended)
            return false;
    return is_whole(reports);
}

bool verdict_starts_nowhere(const struct step_reports *reports)
{
    array_each (report, reports)
        if (report->launch != LAUNCH_FAILED || report->proxy || !step_has_ranks(&report->step))
            return false;
    return reports->count >= LARGE_NODE_COUNT && is_whole(reports);
}

bool verdict_has_ended(const struct step_reports *reports)
{
    array_each (report, reports)
        if (!report->ended)
            return false;
    return is_whole(reports);
}

bool verdict_is_changing(const struct step_reports *reports)
{
    array_each (report, reports)
        if (!report->ended != !reports->at[0].ended)
            return true;
    return !is_whole(reports);
}

const char *verdict_state(const struct step_reports *reports, const struct findings *found)
{
    bool failed = false, running = false;
    array_each (report, reports) {
        failed |= step_report_has_failed_task(report) || (report->proxy && report->lost.count) ||
                  (report->ended && !report->tasks.count && !report->guest) ||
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
    return finding->severity > SEVERITY_INFO && !verdict_state_is_note(finding) &&
           !(text_equal(finding->code, CODE_CRASH_EXIT) && finding->blame == BLAME_JOB);
}

/* A note with a subject is about an MPI world. */
static bool is_roll_call(const struct finding *note)
{
    return text_equal(note->code, CODE_LAUNCH_NO_CHECK_IN) && !note->subject;
}

/* srun names the nodes that have not answered it, and a daemon the tasks that have not reached
 * exec. If they all came in the end, that is no failure. */
static void call_roll(const struct step_reports *reports, const struct findings *notes,
                      const struct node_lookup *around, struct findings *out)
{
    struct missing_nodes absence = {.node_count = reports->at[0].step.node_count};
    bool came = is_whole(reports);
    array_each (note, notes)
        if (is_roll_call(note))
            missing_nodes_add(&absence, note, NULL);
    array_each (report, reports) {
        const struct finding *own = findings_find(&report->findings, CODE_LAUNCH_NO_CHECK_IN);
        if (own)
            missing_nodes_add(&absence, own, report->node);
        came &= (report->tasks.count || report->guest) &&
                !(own && own->severity == SEVERITY_FAIL) &&
                (own || !step_report_has_failed_task(report) ||
                 !names_has(&absence.nodes, report->node));
    }
    if (came)
        missing_nodes_excuse(&absence, out);
    else
        missing_nodes_explain(&absence, around, out);
    missing_nodes_free(&absence);
}

static void add_notes(const struct step_reports *reports, const struct findings *notes,
                      struct findings *out)
{
    bool ended = true, well = true;
    array_each (report, reports) {
        ended &= report->ended != 0;
        well &= !step_report_has_failed_task(report) && !report->lost.count;
    }
    array_each (note, notes) {
        if (verdict_state_is_note(note) && ended)
            verdict_state_conclude(note, well, out);
        else if (!is_roll_call(note))
            findings_copy(out, note);
    }
}

void verdict_build(const struct step_reports *reports, const struct findings *notes,
                   const struct node_lookup *around, struct findings *out)
{
    struct merge merge = {0};
    size_t examined = 0;
    if (!reports->count)
        return;
    array_each (report, reports) {
        examined += report->launch >= LAUNCH_CLEAN;
        array_each (finding, &report->findings)
            if (!text_equal(finding->code, CODE_LAUNCH_NO_CHECK_IN))
                merge_add(&merge, report->node, finding);
    }
    merge_finish(&merge, examined, out);
    add_notes(reports, notes, out);
    call_roll(reports, notes, around, out);
    build_ids_judge(reports, out);
    if (!crash_judge_mpirun(reports, around, out))
        crash_judge(reports, around, out);
    findings_sort(out);
}

static void rule_out_memory(const struct step_reports *reports, struct names *out)
{
    const struct step_report *tightest = NULL;
    bool same_mode = true;
    array_each (report, reports) {
        if (report->memory_available < 0)
            return;
        same_mode &= report->overcommit == reports->at[0].overcommit;
        if (!tightest || report->memory_available < tightest->memory_available)
            tightest = report;
    }
    if (!tightest)
        return;
    const char *mode = same_mode ? overcommit_name(tightest->overcommit) : "not the same on all";
    names_printf(out, "every node had at least %s of memory available at launch%s%s",
                 text_size(tightest->memory_available).text, mode ? "; overcommit: " : "",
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

void verdict_ruled_out(const struct step_reports *reports, const struct findings *found,
                       struct names *out)
{
    if (!is_whole(reports) || !step_has_ranks(&reports->at[0].step))
        return;
    size_t clean = 0, started = 0, identified = 0, mpi = 0, proxies = 0;
    struct placement_summary seats = {0};
    array_each (report, reports) {
        clean += report->launch == LAUNCH_CLEAN;
        started += report->tasks.count || report->guest;
        identified += report->builds.count > 0;
        mpi += report->mpi != 0;
        proxies += report->proxy && !report->seats && !report->guest;
        placement_summarize(report->seats, &seats);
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
    if (!proxies && !seats.inconclusive && !findings_have(found, "binding.", SEVERITY_WARN))
        names_add(out, seats.busy ? "the ranks' binding is fine"
                                  : "the ranks' binding is fine for one thread each");
}

void verdict_add_layouts(const struct step_reports *reports, const struct node_lookup *around,
                         json_object *layouts, struct placement_summary *summary)
{
    array_each (report, reports) {
        auto_json json_object *seats = step_report_placement(report);
        placement_summarize(seats, summary);
        layouts_add(layouts, report->node, around->node(around->context, report->node).shape,
                    seats);
    }
}

void verdict_report(const struct step_reports *reports, const struct node_lookup *around,
                    const struct findings *found, struct buf *out)
{
    const struct step *step = &reports->at[0].step;
    auto_json json_object *layouts = json_object_new_array();
    auto_names struct names well = {0};
    auto_findings struct findings quiet = {0};
    struct placement_summary seats = {0};
    verdict_add_layouts(reports, around, layouts, &seats);
    layouts_finish(layouts);
    /* With the hub away each node reports for itself, and the first gives the heading. */
    if (step_has_ranks(step) && !reports->at[0].proxy && (reports->count > 1 || !step->node_index))
        buf_printf(
            out, "rollcall: step %s has %lld %s on %lld %s\n", step_name(step).text,
            (long long)step->task_count, text_plural((uint64_t)step->task_count, "task", "tasks"),
            (long long)step->node_count, text_plural((uint64_t)step->node_count, "node", "nodes"));
    layouts_render(layouts, "rollcall: ", MAX_REPORT_ROWS, out);
    verdict_ruled_out(reports, found, &well);
    array_each (sentence, &well)
        if (!strstr(*sentence, "binding"))
            buf_printf(out, "rollcall: checked: %s\n", *sentence);
    array_each (finding, found)
        if (finding->severity == SEVERITY_INFO)
            findings_copy(&quiet, finding);
    if (!findings_have(found, "binding.", SEVERITY_INFO))
        placement_approve(&seats, &quiet);
    findings_render(&quiet, out);
}
