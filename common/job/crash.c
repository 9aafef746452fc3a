/* Finds the first task to fail, and words the crash. */
#include "job/crash.h"

#include "finding/merge.h"
#include "job/cpu.h"
#include "job/gpu_fault.h"
#include "job/training_crash.h"

/* Deaths this close may be seen in either order: a slurmstepd is slow to look, or clocks differ. */
#define SIMULTANEOUS 250
/* A signal from Slurm has reached every node within this. */
#define SIGNAL_SPREAD (2 * SECOND)

enum cause { BY_EXIT, BY_REQUEST, BY_KILL, BY_ABORT, BY_FAULT };

static const struct signal_row {
    int number;
    enum cause cause;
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
    {SIGTERM, BY_REQUEST, "SIGTERM", "terminated from outside"},
    {SIGINT, BY_REQUEST, "SIGINT", "interrupted"},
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
    static const struct signal_row plain = {0, BY_EXIT},
                                   other = {0, BY_REQUEST, "a signal", "sent from outside"};
    int number = crash_signal(task->status);
    for (size_t i = 0; i < COUNT(signals); i++)
        if (signals[i].number == number)
            return &signals[i];
    return number ? &other : &plain;
}

static struct death earliest(const struct step_reports *reports, enum cause least)
{
    struct death first = {0};
    array_each (report, reports)
        array_each (task, &report->tasks)
            if (task->status && !report->proxy && row_of(task)->cause >= least &&
                (!first.task || task->ended < first.task->ended))
                first = (struct death){report, task};
    return first;
}

/* One rank's death can make others exit or be killed at once, but not fault. So among simultaneous
 * deaths a fault comes first. */
static struct death first_death(const struct step_reports *reports)
{
    struct death first = earliest(reports, BY_EXIT), fault = earliest(reports, BY_FAULT);
    return first.task && fault.task && row_of(first.task)->cause != BY_REQUEST &&
                   fault.task->ended - first.task->ended <= SIMULTANEOUS
               ? fault
               : first;
}

static bool others_kept_running(const struct step_reports *reports, const struct task *first)
{
    size_t signalled = 0, exited = 0;
    array_each (report, reports) {
        if (report->alive_at > first->ended + SIGNAL_SPREAD)
            return true;
        array_each (task, &report->tasks) {
            enum cause cause = row_of(task)->cause;
            if (task->ended < first->ended)
                continue;
            if (cause == BY_KILL || cause == BY_REQUEST)
                signalled++;
            else if (task->ended > first->ended + SIGNAL_SPREAD)
                return true;
            else
                exited++;
        }
    }
    /* When Slurm signals a step, a few tasks may catch the signal and exit. That does not explain a
     * single signalled task. */
    return exited && (signalled == 1 || exited >= 3 * signalled);
}

static bool is_crash(const struct step_reports *reports, struct death first)
{
    enum cause cause = first.task ? row_of(first.task)->cause : BY_REQUEST;
    return cause == BY_KILL ? others_kept_running(reports, first.task) : cause != BY_REQUEST;
}

bool crash_is_undecided(const struct step_reports *reports)
{
    struct death first = first_death(reports);
    return first.task && row_of(first.task)->cause == BY_KILL &&
           !others_kept_running(reports, first.task);
}

char *crash_by_request(const struct step_reports *reports)
{
    array_each (report, reports) /* torchrun catches the signal, and exits with 1 */
        if (report->torchrun.outcome == TORCHRUN_SIGNALLED)
            return text_format("torchrun on %s was ended by a signal; Slurm does that on a cancel, "
                               "a time limit or a preemption",
                               report->node);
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
        row->cause == BY_KILL && first.report->mpi ? ", and when MPI aborts or loses a rank" : "");
}

struct casualties {
    struct ranges culprits;
    struct names nodes;
    size_t followers;
};

static bool all_alike(const struct step_reports *reports, const struct task *first)
{
    int64_t alike = 0;
    array_each (report, reports)
        array_each (task, &report->tasks)
            alike += task->status == first->status && task->ended - first->ended <= SIMULTANEOUS;
    return alike >= reports->at[0].step.task_count;
}

static bool raised_alike(const struct python_exception *a, const struct python_exception *b)
{
    return text_equal(a->type, b->type) && text_equal(a->file, b->file) && a->line == b->line;
}

static void count_casualties(const struct step_reports *reports, const struct task *first,
                             struct casualties *casualties)
{
    const struct signal_row *row = row_of(first);
    bool shared = row->cause == BY_FAULT || row->cause == BY_KILL || all_alike(reports, first);
    array_each (report, reports) {
        bool named = false;
        array_each (task, &report->tasks) {
            bool same = shared && task->status && row_of(task) == row &&
                        (task->ended - first->ended <= SIMULTANEOUS || row->number == SIGILL);
            if (first->exception.time)
                same = raised_alike(&first->exception, &task->exception);
            if (task != first && !same) {
                casualties->followers += task->status != 0;
                continue;
            }
            ranges_add(&casualties->culprits, (uint32_t)task->rank, (uint32_t)task->rank);
            if (!named)
                names_add(&casualties->nodes, report->node);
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

static void write_exception(struct buf *text, const struct python_exception *exception)
{
    buf_printf(text, "raised %.100s", text_or(exception->type, "an exception"));
    if (exception->message)
        buf_printf(text, " (%.200s)", exception->message);
    if (exception->file)
        buf_printf(text, " at %s", python_exception_place(exception).text);
}

/* Only a view of the whole step knows which rank died first, and which died because of it. */
static void summarize(struct buf *text, struct death first, struct casualties *casualties,
                      bool whole_step)
{
    const struct signal_row *row = row_of(first.task);
    int code = WEXITSTATUS(first.task->status);
    auto_free char *ranks = ranges_text(&casualties->culprits),
                   *nodes = hostlist_fold(&casualties->nodes);
    bool many = ranges_size(&casualties->culprits) > 1;
    if (step_has_ranks(&first.report->step))
        buf_printf(text, "%s %.200s on %.200s ", many ? "ranks" : "rank", ranks, nodes);
    else
        buf_printf(text, "%s on %s ",
                   row->number && code ? "a program of the job's script" : "the job's script",
                   first.report->node);
    if (row->number)
        buf_printf(text, "died of %s (%s)", row->name, row->meaning);
    else if (first.task->exception.time)
        write_exception(text, &first.task->exception);
    else if (first.task->status_unknown)
        buf_puts(text, "ended, with a status that the kernel did not keep,");
    else
        buf_printf(text, "exited with status %d", code);
    if (row->number && code)
        buf_printf(text, ", seen as status %d,", code);
    buf_printf(text, " after %s",
               text_duration(max64(first.task->ended - first.report->step.started, 0)).text);
    if (!whole_step)
        return;
    if (many)
        buf_printf(text, ", rank %lld on %s first", (long long)first.task->rank,
                   first.report->node);
    write_followers(text, casualties->followers);
}

/* A node's fault explains the first death only on that node, except that a lost link or GPU also
 * makes its peers exit or abort. */
static bool blame_nodes(const struct step_reports *reports, struct death first,
                        struct findings *out)
{
    enum cause cause = row_of(first.task)->cause;
    struct merge merge = {0};
    array_each (report, reports) {
        array_each (fault, &report->faults) {
            bool is_link = text_equal(fault->code, CODE_FABRIC_LINK);
            bool reaches_peers = is_link || gpu_fault_is(fault);
            if ((!is_link || report->step.node_count > 1) &&
                (report == first.report ||
                 (reaches_peers && (cause == BY_EXIT || cause == BY_ABORT))))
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

/* Ranks that wait for one that never started give up, and may be reported first. */
static bool is_caused_by_launch(const struct step_reports *reports, struct death first,
                                const struct findings *found)
{
    if (first.report->step.strict && findings_have_family(found, FAMILY_LAUNCH, SEVERITY_FAIL))
        return true;
    array_each (report, reports)
        if (report->launch == LAUNCH_FAILED &&
            (report == first.report || row_of(first.task)->cause < BY_FAULT))
            return true;
    return false;
}

struct finding *crash_explain(const struct step_reports *reports, struct death first,
                              const struct node_lookup *lookup, bool whole_step,
                              struct findings *out)
{
    struct finding *oom = findings_find(out, CODE_CRASH_OOM);
    if (oom)
        complete_oom(reports, oom);
    if (!first.task || oom || is_caused_by_launch(reports, first, out))
        return NULL;

    const struct signal_row *row = row_of(first.task);
    auto_findings struct findings faults = {0};
    auto_buf struct buf text = {0};
    struct casualties casualties = {0};
    count_casualties(reports, first.task, &casualties);
    summarize(&text, first, &casualties, whole_step);
    bool by_node = blame_nodes(reports, first, &faults);
    struct finding *finding =
        findings_add(out, row->number ? CODE_CRASH_SIGNAL : CODE_CRASH_EXIT, SEVERITY_FAIL,
                     by_node                 ? BLAME_NODE
                     : row->cause == BY_KILL ? BLAME_UNKNOWN
                                             : BLAME_JOB,
                     "%s", buf_text(&text));
    auto_free char *nodes = hostlist_fold(&casualties.nodes);
    finding_set_nodes(finding, nodes);
    if (step_has_ranks(&first.report->step)) {
        finding_set_ranks(finding, &casualties.culprits);
        finding_set_number(finding, "first_rank", first.task->rank);
    }
    finding_set_text(finding, "first_node", first.report->node);
    finding_set_number(finding, "followers", (int64_t)casualties.followers);
    if (row->number)
        finding_set_text(finding, "signal", row->name);
    if (WIFEXITED(first.task->status) && !first.task->exception.time && !first.task->status_unknown)
        finding_set_number(finding, "status", WEXITSTATUS(first.task->status));

    if (by_node)
        finding_advise(
            finding,
            "This is most likely not your program's fault: %s had a fault of its own at that "
            "time. Run it again with --exclude=%s",
            faults.at[0].nodes, faults.at[0].nodes);
    else if (row->advice &&
             !(row->number == SIGILL && cpu_explain(reports, &casualties.nodes, lookup, finding)))
        finding_advise(finding, "%s", row->advice);
    else if (WEXITSTATUS(first.task->status) == 127)
        finding_advise(finding, "127 is what a shell or the loader gives for a command or library "
                                "that is not found: the job's output should name it.");
    array_each (fault, &faults)
        findings_drop(out, fault->code); /* replaces the same fault as a note */
    findings_append(out, &faults);
    ranges_free(&casualties.culprits);
    names_free(&casualties.nodes);
    return &out->at[out->count - faults.count - 1];
}

static void judge(const struct step_reports *reports, const struct node_lookup *lookup,
                  bool whole_step, struct findings *out)
{
    struct death first = first_death(reports);
    crash_explain(reports, is_crash(reports, first) ? first : (struct death){0}, lookup, whole_step,
                  out);
}

void crash_judge(const struct step_reports *reports, const struct node_lookup *lookup,
                 struct findings *out)
{
    judge(reports, lookup, true, out);
}

/* A shallow copy of the report whose tasks are mpirun's lost ranks. */
static struct step_report view_of_mpirun(const struct step_report *report)
{
    struct step_report view = *report;
    view.tasks = report->lost;
    view.proxy = view.step.id = 0;
    view.step.task_count = report->lost_among;
    return view;
}

bool crash_judge_mpirun(const struct step_reports *reports, const struct node_lookup *lookup,
                        struct findings *out)
{
    const struct step_report *script = lookup->script;
    struct step_reports view = {0};
    size_t before = out->count;
    bool launch_failed = false;
    array_each (report, reports) {
        launch_failed |= report->launch == LAUNCH_FAILED;
        if (report->lost.count && (step_has_ranks(&report->step) || !report->lost_spread))
            *array_push(&view) = view_of_mpirun(report);
    }
    if (view.count && script && script->lost.count && script->lost_world == view.at[0].lost_world)
        *array_push(&view) = view_of_mpirun(script);
    if (view.count && !launch_failed && !findings_find(out, CODE_CRASH_OOM))
        crash_judge(&view, lookup, out);
    free(view.at);
    return out->count > before;
}

void crash_judge_node(struct step_report *report, const struct node_lookup *lookup,
                      struct findings *known, struct findings *out)
{
    bool by_mpirun = report->lost.count;
    struct step_report ranks = by_mpirun ? view_of_mpirun(report) : *report;
    struct step_reports own = {&ranks, 1};
    struct death first = first_death(&own);
    struct finding *crash = NULL;
    if (first.task && row_of(first.task)->cause >= BY_ABORT) {
        judge(&own, lookup, false, known);
        crash = findings_find(known, CODE_CRASH_SIGNAL);
    } else if (!by_mpirun) {
        crash = training_crash_judge_node(report, lookup, known);
    }
    if (!crash)
        return;
    if (by_mpirun ? report->lost_spread
                  : step_has_ranks(&report->step) && report->step.node_count > 1)
        finding_advise(crash,
                       "The hub does not answer, so this is only what %s saw: a rank on another "
                       "node may have failed earlier. `rollcall why` will say once it is back.",
                       report->node);
    for (const struct finding *next = crash; next < known->at + known->count; next++)
        findings_copy(out, next);
}
