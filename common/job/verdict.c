#include "job/verdict.h"

#include "binding/layout.h"
#include "finding/merge.h"
#include "hang/verdict_state.h"
#include "job/build_ids.h"
#include "job/check_in.h"
#include "job/crash.h"
#include "procfs/meminfo.h"
#include "proto/job_name.h"

static bool is_whole(const struct parts *parts)
{
    int64_t nodes = 0;
    array_each (part, parts)
        nodes += !part->guest;
    return nodes && nodes >= parts->at[0].step.node_count;
}

bool verdict_launch_is_in(const struct parts *parts)
{
    array_each (part, parts)
        if (part->launch <= LAUNCH_DOUBTED && !part->ended)
            return false;
    return is_whole(parts);
}

bool verdict_starts_nowhere(const struct parts *parts)
{
    array_each (part, parts)
        if (part->launch != LAUNCH_FAILED || part->proxy || !step_has_ranks(&part->step))
            return false;
    return parts->count >= VAST && is_whole(parts);
}

bool verdict_has_ended(const struct parts *parts)
{
    array_each (part, parts)
        if (!part->ended)
            return false;
    return is_whole(parts);
}

bool verdict_is_changing(const struct parts *parts)
{
    array_each (part, parts)
        if (!part->ended != !parts->at[0].ended)
            return true;
    return !is_whole(parts);
}

const char *verdict_state(const struct parts *parts, const struct findings *found)
{
    bool failed = false, running = false;
    array_each (part, parts) {
        failed |= part_has_failed_task(part) || (part->proxy && part->lost.count) ||
                  (part->ended && !part->tasks.count && !part->guest) ||
                  (part->launch == LAUNCH_FAILED && (part->proxy || !part->ended));
        running |= !part->ended;
    }
    auto_free char *request = death_by_request(parts);
    if (running && !verdict_starts_nowhere(parts))
        return "running";
    return request && !findings_reach(found, SEVERITY_FAIL) ? "killed"
           : failed                                         ? "failed"
                                                            : "completed";
}

bool verdict_is_news(const struct finding *finding)
{
    return finding->severity > SEVERITY_INFO && !course_is_note(finding) &&
           !(text_equal(finding->code, "crash.exit") && finding->blame == BLAME_JOB);
}

/* A note with a subject is about an MPI world. */
static bool is_roll_call(const struct finding *note)
{
    return text_equal(note->code, "launch.no-check-in") && !note->subject;
}

/* srun names the nodes that have not answered it, and a daemon the tasks that have not reached
 * exec. If they all came in the end, that is no failure. */
static void call_roll(const struct parts *parts, const struct findings *notes,
                      const struct surroundings *around, struct findings *out)
{
    struct absence absence = {.node_count = parts->at[0].step.node_count};
    bool came = is_whole(parts);
    array_each (note, notes)
        if (is_roll_call(note))
            absence_add(&absence, note, NULL);
    array_each (part, parts) {
        const struct finding *own = findings_find(&part->findings, "launch.no-check-in");
        if (own)
            absence_add(&absence, own, part->node);
        came &= (part->tasks.count || part->guest) && !(own && own->severity == SEVERITY_FAIL) &&
                (own || !part_has_failed_task(part) || !names_has(&absence.nodes, part->node));
    }
    if (came)
        absence_excuse(&absence, out);
    else
        absence_explain(&absence, around, out);
    absence_free(&absence);
}

static void add_notes(const struct parts *parts, const struct findings *notes, struct findings *out)
{
    bool ended = true, well = true;
    array_each (part, parts) {
        ended &= part->ended != 0;
        well &= !part_has_failed_task(part) && !part->lost.count;
    }
    array_each (note, notes) {
        if (course_is_note(note) && ended)
            course_conclude(note, well, out);
        else if (!is_roll_call(note))
            findings_copy(out, note);
    }
}

void verdict_build(const struct parts *parts, const struct findings *notes,
                   const struct surroundings *around, struct findings *out)
{
    struct merge merge = {0};
    size_t examined = 0;
    if (!parts->count)
        return;
    array_each (part, parts) {
        examined += part->launch >= LAUNCH_CLEAN;
        array_each (finding, &part->findings)
            if (!text_equal(finding->code, "launch.no-check-in"))
                merge_add(&merge, part->node, finding);
    }
    merge_finish(&merge, examined, out);
    add_notes(parts, notes, out);
    call_roll(parts, notes, around, out);
    builds_judge(parts, out);
    if (!death_judge_mpirun(parts, around, out))
        death_judge(parts, around, out);
    findings_sort(out);
}

static void rule_out_memory(const struct parts *parts, struct names *out)
{
    const struct part *tightest = NULL;
    bool same_mode = true;
    array_each (part, parts) {
        if (part->memory_available < 0)
            return;
        same_mode &= part->overcommit == parts->at[0].overcommit;
        if (!tightest || part->memory_available < tightest->memory_available)
            tightest = part;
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

void verdict_ruled_out(const struct parts *parts, const struct findings *found, struct names *out)
{
    if (!is_whole(parts) || !step_has_ranks(&parts->at[0].step))
        return;
    size_t clean = 0, started = 0, identified = 0, mpi = 0, proxies = 0;
    struct seat_summary seats = {0};
    array_each (part, parts) {
        clean += part->launch == LAUNCH_CLEAN;
        started += part->tasks.count || part->guest;
        identified += part->builds.count > 0;
        mpi += part->mpi != 0;
        proxies += part->proxy && !part->seats && !part->guest;
        seats_summarize(part->seats, &seats);
    }
    if (started < parts->count)
        return;
    if (!findings_have(found, "launch.no-check-in", SEVERITY_FAIL))
        names_add(out, "tasks started on every node");
    if (clean == parts->count)
        rule_out_files(parts->at[0].libraries, out);
    if (identified == parts->count && identified > 1 && !findings_find(found, "launch.differs"))
        names_printf(out, "%s are the same builds on every node",
                     clean == parts->count ? "its files" : "the files that were found");
    if (!findings_find(found, "launch.memory"))
        rule_out_memory(parts, out);
    if (mpi == parts->count && !findings_find(found, "launch.fabric"))
        names_add(out, "no node lacked a fabric resource");
    if (!proxies && !seats.inconclusive && !findings_have(found, "binding.", SEVERITY_WARN))
        names_add(out, seats.busy ? "the ranks' binding is fine"
                                  : "the ranks' binding is fine for one thread each");
}

void verdict_add_layouts(const struct parts *parts, const struct surroundings *around,
                         json_object *layouts, struct seat_summary *summary)
{
    array_each (part, parts) {
        auto_json json_object *seats = part_seats(part);
        seats_summarize(seats, summary);
        layouts_add(layouts, part->node, around->node(around->context, part->node).shape, seats);
    }
}

void verdict_report(const struct parts *parts, const struct surroundings *around,
                    const struct findings *found, struct buf *out)
{
    const struct step *step = &parts->at[0].step;
    auto_json json_object *layouts = json_object_new_array();
    auto_names struct names well = {0};
    auto_findings struct findings quiet = {0};
    struct seat_summary seats = {0};
    verdict_add_layouts(parts, around, layouts, &seats);
    layouts_finish(layouts);
    /* With the hub away each node reports for itself, and the first gives the heading. */
    if (step_has_ranks(step) && !parts->at[0].proxy && (parts->count > 1 || !step->node_index))
        buf_printf(
            out, "rollcall: step %s has %lld %s on %lld %s\n", step_name(step).text,
            (long long)step->task_count, text_plural((uint64_t)step->task_count, "task", "tasks"),
            (long long)step->node_count, text_plural((uint64_t)step->node_count, "node", "nodes"));
    layouts_render(layouts, "rollcall: ", MAX_REPORT_ROWS, out);
    verdict_ruled_out(parts, found, &well);
    array_each (sentence, &well)
        if (!strstr(*sentence, "binding"))
            buf_printf(out, "rollcall: checked: %s\n", *sentence);
    array_each (finding, found)
        if (finding->severity == SEVERITY_INFO)
            findings_copy(&quiet, finding);
    if (!findings_have(found, "binding.", SEVERITY_INFO))
        seats_approve(&seats, &quiet);
    findings_render(&quiet, out);
}
