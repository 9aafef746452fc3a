#include "job/crash.h"

#include <stdio.h>

#include "finding/merge.h"
#include "job/cpu.h"

/* Deaths this close may be seen in either order: a slurmstepd is slow to look, or clocks differ. */
#define AT_ONCE 250
/* A signal from Slurm has reached every node within this. */
#define SIGNAL_SPREAD (2 * SECOND)

enum manner { BY_EXIT, BY_REQUEST, BY_KILL, BY_ABORT, BY_FAULT };

struct death {
    const struct step_report *report;
    const struct task *task;
};

static const struct signal_row {
    int number;
    enum manner manner;
    const char *name, *meaning, *advice;
} signals[] = {
    {SIGSEGV, BY_FAULT, "SIGSEGV", "a bad memory access",
     "Look at that rank's output or core file. A stack that is too small does this too: see ulimit "
     "-s."},
    {SIGBUS, BY_FAULT, "SIGBUS", "a bus error",
     "Most often a mapped file shrank or had no room: the program rebuilt while it ran, or a full "
     "/dev/shm."},
    {SIGILL, BY_FAULT, "SIGILL", "an illegal instruction",
     "It may be built for a newer CPU: rebuild it without -march=native or -xHost."},
    {SIGFPE, BY_FAULT, "SIGFPE", "an arithmetic error",
     "Look for a division by zero, or a trapped NaN."},
    {SIGTRAP, BY_FAULT, "SIGTRAP", "a trap", "Look at that rank's output or core file."},
    {SIGSYS, BY_FAULT, "SIGSYS", "a forbidden system call",
     "Look at that rank's output or core file."},
    {SIGXFSZ, BY_FAULT, "SIGXFSZ", "a file past its size limit", "See ulimit -f."},
    {SIGABRT, BY_ABORT, "SIGABRT", "an abort", "Its own last lines of output should say why."},
    {SIGKILL, BY_KILL, "SIGKILL", "killed from outside",
     "Slurm did not end the step, and the kernel logged no shortage of memory."},
    {SIGTERM, BY_REQUEST, "SIGTERM"},
    {SIGINT, BY_REQUEST, "SIGINT"},
};

int crash_signal(int64_t status)
{
    if (WIFSIGNALED(status))
        return WTERMSIG(status);
    for (size_t i = 0; i < COUNT(signals); i++)
        if (WEXITSTATUS(status) == 128 + signals[i].number)
            return signals[i].number;
    return 0;
}

static const struct signal_row *row_of(const struct task *task)
{
    static const struct signal_row plain = {0, BY_EXIT}, other = {0, BY_REQUEST, "a signal"};
    int number = crash_signal(task->status);
    for (size_t i = 0; i < COUNT(signals); i++)
        if (signals[i].number == number)
            return &signals[i];
    return number ? &other : &plain;
}

static struct death earliest(const struct step_reports *reports, enum manner least)
{
    struct death first = {0};
    array_each (report, reports)
        array_each (task, &report->tasks)
            if (task->status && !report->proxy && row_of(task)->manner >= least &&
                (!first.task || task->ended < first.task->ended))
                first = (struct death){report, task};
    return first;
}

/* No rank's fault comes of another's death at once, while exits and kills do. */
static struct death first_death(const struct step_reports *reports)
{
    struct death first = earliest(reports, BY_EXIT), fault = earliest(reports, BY_FAULT);
    return first.task && fault.task && row_of(first.task)->manner != BY_REQUEST &&
                   fault.task->ended - first.task->ended <= AT_ONCE
               ? fault
               : first;
}

static bool was_outlived(const struct step_reports *reports, const struct task *first)
{
    size_t signalled = 0, spared = 0;
    array_each (report, reports) {
        if (report->alive_at > first->ended + SIGNAL_SPREAD)
            return true;
        array_each (task, &report->tasks) {
            enum manner manner = row_of(task)->manner;
            if (task->ended < first->ended)
                continue;
            if (manner == BY_KILL || manner == BY_REQUEST)
                signalled++;
            else if (task->ended > first->ended + SIGNAL_SPREAD)
                return true;
            else
                spared++;
        }
    }
    /* Of Slurm's victims, a few may be quick to end by themselves. One alone is no such case. */
    return spared && (signalled == 1 || spared >= 3 * signalled);
}

static bool is_crash(const struct step_reports *reports, struct death first)
{
    enum manner manner = first.task ? row_of(first.task)->manner : BY_REQUEST;
    return manner == BY_KILL ? was_outlived(reports, first.task) : manner != BY_REQUEST;
}

bool crash_is_undecided(const struct step_reports *reports)
{
    struct death first = first_death(reports);
    return first.task && row_of(first.task)->manner == BY_KILL &&
           !was_outlived(reports, first.task);
}

char *crash_by_request(const struct step_reports *reports)
{
    struct death first = first_death(reports);
    if (!first.task || is_crash(reports, first))
        return NULL;
    const struct signal_row *row = row_of(first.task);
    auto_free char *where = reports->at[0].step.task_count > 1
                                ? text_format(", rank %lld on %s first",
                                              (long long)first.task->rank, first.report->node)
                                : NULL;
    return text_format(
        "it was ended by %s%s; Slurm does that on a cancel, a time limit or a preemption%s",
        row->name, text_or(where, ""),
        row->manner == BY_KILL && first.report->mpi ? ", and when MPI aborts or loses a rank" : "");
}

struct toll {
    struct ranges culprits;
    struct names nodes;
    size_t followers;
};

static bool all_alike(const struct step_reports *reports, const struct task *first)
{
    int64_t alike = 0;
    array_each (report, reports)
        array_each (task, &report->tasks)
            alike += task->status == first->status && task->ended - first->ended <= AT_ONCE;
    return alike >= reports->at[0].step.task_count;
}

static void count_toll(const struct step_reports *reports, const struct task *first,
                       struct toll *toll)
{
    const struct signal_row *row = row_of(first);
    bool shared = row->manner == BY_FAULT || row->manner == BY_KILL || all_alike(reports, first);
    array_each (report, reports) {
        bool named = false;
        array_each (task, &report->tasks) {
            bool same = shared && task->status && row_of(task) == row &&
                        (task->ended - first->ended <= AT_ONCE || row->number == SIGILL);
            if (task != first && !same) {
                toll->followers += task->status != 0;
                continue;
            }
            ranges_add(&toll->culprits, (uint32_t)task->rank, (uint32_t)task->rank);
            if (!named)
                names_add(&toll->nodes, report->node);
            named = true;
        }
    }
}

static void write_followers(struct buf *text, size_t followers)
{
    if (followers == 1)
        buf_puts(text, "; 1 other rank died because of it");
    else if (followers)
        buf_printf(text, "; %zu other ranks died because of it", followers);
}

static void summarize(struct buf *text, struct death first, struct toll *toll)
{
    const struct signal_row *row = row_of(first.task);
    int code = WEXITSTATUS(first.task->status);
    auto_free char *ranks = ranges_text(&toll->culprits), *nodes = hostlist_fold(&toll->nodes);
    bool many = ranges_size(&toll->culprits) > 1;
    if (step_has_ranks(&first.report->step))
        buf_printf(text, "%s %.200s on %.200s ", many ? "ranks" : "rank", text_or(ranks, ""),
                   text_or(nodes, ""));
    else
        buf_printf(text, "%s on %s ",
                   row->number && code ? "a program of the job's script" : "the job's script",
                   first.report->node);
    if (row->number)
        buf_printf(text, "died of %s (%s)", row->name, row->meaning);
    else
        buf_printf(text, "exited with status %d", code);
    if (row->number && code)
        buf_printf(text, ", seen as status %d,", code);
    buf_printf(text, " after %s",
               text_duration(max64(first.task->ended - first.report->step.started, 0)).text);
    if (many)
        buf_printf(text, ", rank %lld on %s first", (long long)first.task->rank,
                   first.report->node);
    write_followers(text, toll->followers);
}

/* Bad memory kills where it is. A lost link also makes the ranks at its far end give up. */
static bool blame_nodes(const struct step_reports *reports, struct death first,
                        struct findings *out)
{
    enum manner manner = row_of(first.task)->manner;
    struct merge merge = {0};
    array_each (report, reports) {
        array_each (fault, &report->faults) {
            bool is_link = text_equal(fault->code, CODE_FABRIC_LINK);
            if ((!is_link || report->step.node_count > 1) &&
                (report == first.report || (is_link && (manner == BY_EXIT || manner == BY_ABORT))))
                merge_add(&merge, report->node, fault);
        }
    }
    size_t before = out->count;
    merge_finish(&merge, 0, out);
    return out->count > before;
}

static void complete_oom(const struct step_reports *reports, struct finding *oom)
{
    auto_ranges struct ranges victims = {0};
    auto_buf struct buf text = {0};
    size_t followers = 0;
    ranges_parse(&victims, oom->ranks);
    array_each (report, reports)
        array_each (task, &report->tasks)
            followers += task->status && !report->proxy && victims.count &&
                         !ranges_has(&victims, (uint32_t)task->rank);
    write_followers(&text, followers);
    finding_summarize(oom, "%s%s", oom->summary, buf_text(&text));
}

/* Ranks that miss one which never started give up, and may be seen to go first. */
static bool comes_of_launch(const struct step_reports *reports, struct death first,
                            const struct findings *found)
{
    if (first.report->step.strict && findings_have(found, "launch.", SEVERITY_FAIL))
        return true;
    array_each (report, reports)
        if (report->launch == LAUNCH_FAILED &&
            (report == first.report || row_of(first.task)->manner < BY_FAULT))
            return true;
    return false;
}

void crash_judge(const struct step_reports *reports, const struct node_lookup *around,
                 struct findings *out)
{
    struct death first = first_death(reports);
    struct finding *oom = findings_find(out, CODE_CRASH_OOM);
    if (oom)
        complete_oom(reports, oom);
    if (!first.task || oom || comes_of_launch(reports, first, out) || !is_crash(reports, first))
        return;

    const struct signal_row *row = row_of(first.task);
    auto_findings struct findings faults = {0};
    auto_buf struct buf text = {0};
    struct toll toll = {0};
    count_toll(reports, first.task, &toll);
    summarize(&text, first, &toll);
    bool by_node = blame_nodes(reports, first, &faults);
    struct finding *finding =
        findings_add(out, row->number ? CODE_CRASH_SIGNAL : CODE_CRASH_EXIT, SEVERITY_FAIL,
                     by_node                  ? BLAME_NODE
                     : row->manner == BY_KILL ? BLAME_UNKNOWN
                                              : BLAME_JOB,
                     "%s", buf_text(&text));
    auto_free char *nodes = hostlist_fold(&toll.nodes);
    finding_set_nodes(finding, nodes);
    if (step_has_ranks(&first.report->step)) {
        finding_set_ranks(finding, &toll.culprits);
        finding_set_number(finding, "first_rank", first.task->rank);
    }
    finding_set_text(finding, "first_node", first.report->node);
    finding_set_number(finding, "followers", (int64_t)toll.followers);
    if (row->number)
        finding_set_text(finding, "signal", row->name);
    if (WIFEXITED(first.task->status))
        finding_set_number(finding, "status", WEXITSTATUS(first.task->status));

    if (by_node)
        finding_advise(
            finding,
            "This is most likely not your program's fault: %s had a fault of its own at that "
            "time. Run it again with --exclude=%s",
            faults.at[0].nodes, faults.at[0].nodes);
    else if (row->advice &&
             !(row->number == SIGILL && cpu_explain(reports, &toll.nodes, around, finding)))
        finding_advise(finding, "%s", row->advice);
    else if (WEXITSTATUS(first.task->status) == 127)
        finding_advise(finding, "127 is what a shell or the loader gives for a command or library "
                                "that is not found: the job's output should name it.");
    array_each (fault, &faults)
        findings_drop(out, fault->code); /* the same, as a mere note */
    findings_append(out, &faults);
    ranges_free(&toll.culprits);
    names_free(&toll.nodes);
}

/* Seen as a step of its own, whose tasks are those ranks. */
static void add_view(struct step_reports *view, const struct step_report *report)
{
    struct step_report *copy = array_push(view);
    if (!copy)
        return;
    *copy = *report;
    copy->tasks = report->lost;
    copy->proxy = copy->step.id = 0;
    copy->step.task_count = report->lost_among;
}

bool crash_judge_mpirun(const struct step_reports *reports, const struct node_lookup *around,
                        struct findings *out)
{
    const struct step_report *script = around->script;
    struct step_reports view = {0};
    size_t before = out->count;
    bool doomed = false;
    array_each (report, reports) {
        doomed |= report->launch == LAUNCH_FAILED;
        if (report->lost.count && (step_has_ranks(&report->step) || !report->lost_spread))
            add_view(&view, report);
    }
    if (view.count && script && script->lost.count && script->lost_world == view.at[0].lost_world)
        add_view(&view, script);
    if (view.count && !doomed && !findings_find(out, CODE_CRASH_OOM))
        crash_judge(&view, around, out);
    free(view.at);
    return out->count > before;
}
