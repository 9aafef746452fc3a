/* Picks the rank of a PyTorch job that failed first. crash.c words the finding. */
#include "job/training_crash.h"

#include "finding/merge.h"
#include "job/crash.h"

#define EXIT_1 (1 << 8)
/* torchrun sends SIGKILL 30 s after its SIGTERM. */
#define AGENT_KILLS_AFTER (20 * SECOND)

/* What a rank's end says about the cause, from the least to the most. */
enum role {
    ROLE_NONE,       /* it still runs, or ended well after another had failed */
    ROLE_STOPPED,    /* by torchrun or srun, after another rank had failed */
    ROLE_PEER_ERROR, /* it lost a peer, or timed out waiting for one */
    ROLE_LEFT,       /* it ended with no error */
    ROLE_TERMINATED, /* by SIGTERM or SIGINT, which Slurm sends too */
    ROLE_STATUS_1,   /* as does a program that catches every exception, a peer's included */
    ROLE_FAILED,
    ROLE_COUNT
};

/* The step as crash.c sees one: each report's tasks are ranks. It borrows their texts. */
struct view {
    struct step_reports reports;
    bool by_torchrun;
    int64_t first_exit; /* when a task first exited with an error, or 0 */
    bool settled;       /* no more ranks will be reported */
    size_t counts[ROLE_COUNT];
    struct death first[ROLE_COUNT];
};

enum peer_error training_peer_error(const char *message)
{
    static const struct {
        const char *text, *and_text;
        enum peer_error error;
    } rows[] = {{"Connection closed by peer", "", PEER_LOST},
                {"gloo", "Connection reset by peer", PEER_LOST},
                {"gloo", "Broken pipe", PEER_LOST},
                {"gloo", "Socket closed", PEER_LOST},
                {"gloo", "Socket unexpectedly closed", PEER_LOST},
                {"Connection was likely closed", "", PEER_LOST},
                {"NCCL", "remote process exited", PEER_LOST},
                {"NCCL communicator was aborted", "", PEER_LOST},
                {"Timed out waiting", "operation to complete", PEER_TIMEOUT},
                {"Application timeout caused pair closure", "", PEER_TIMEOUT},
                {"monitoredBarrier", "", PEER_TIMEOUT},
                {"collective operation timeout", "", PEER_TIMEOUT},
                {"Timed out", "waiting for clients", PEER_TIMEOUT},
                {"Timed out initializing process group", "", PEER_TIMEOUT},
                {"wait timeout after", "keys", PEER_TIMEOUT},
                {"Socket Timeout", "", PEER_TIMEOUT}};
    for (size_t i = 0; message && i < COUNT(rows); i++)
        if (strstr(message, rows[i].text) && strstr(message, rows[i].and_text))
            return rows[i].error;
    return PEER_NONE;
}

static bool has_exception(const struct task *task)
{
    return task->exception.time && (task->status || !task->ended || task->status_unknown);
}

static int64_t failed_at(const struct task *task)
{
    return has_exception(task) ? task->exception.time : task->ended;
}

/* When torchrun first had a reason to stop this rank, or 0. Its ranks are in order of exit. */
static int64_t earlier_failure(const struct step_report *report, const struct task *task)
{
    for (const struct task *other = report->tasks.at; other < task; other++)
        if (other->ended && (other->status || has_exception(other)))
            return other->ended;
    return 0;
}

static enum role role_of(const struct view *view, const struct step_report *report,
                         const struct task *task)
{
    int signal = crash_signal(task->status);
    int64_t earlier = view->by_torchrun ? earlier_failure(report, task) : 0;
    if (has_exception(task))
        return task->exception.peer_error                              ? ROLE_PEER_ERROR
               : text_equal(task->exception.type, "KeyboardInterrupt") ? ROLE_TERMINATED
                                                                       : ROLE_FAILED;
    if (!task->status)
        return task->ended && !earlier ? ROLE_LEFT : ROLE_NONE;
    if ((signal == SIGTERM || signal == SIGKILL) && view->first_exit &&
        task->ended >= view->first_exit)
        return ROLE_STOPPED; /* srun --kill-on-bad-exit */
    if (signal == SIGTERM || signal == SIGINT)
        return earlier ? ROLE_STOPPED : ROLE_TERMINATED;
    if (signal == SIGKILL && earlier && task->ended - earlier > AGENT_KILLS_AFTER)
        return ROLE_STOPPED;
    return task->status == EXIT_1 ? ROLE_STATUS_1 : ROLE_FAILED;
}

static void view_free(struct view *view)
{
    array_each (report, &view->reports)
        free(report->tasks.at);
    free(view->reports.at);
}

/* Whether the tasks' RANKs are all different. One that the batch script has exported is not. */
static bool has_distinct_ranks(const struct step_reports *reports)
{
    auto_ranges struct ranges ranks = {0};
    uint64_t count = 0;
    array_each (report, reports) {
        array_each (task, &report->tasks) {
            uint32_t rank = (uint32_t)task->rank + (uint32_t)task->rank_offset;
            ranges_add(&ranks, rank, rank);
            count++;
        }
    }
    return ranges_size(&ranks) == count;
}

static void view_fill(struct view *view, const struct step_reports *reports)
{
    int64_t size = 0, ended = 0;
    bool running = false, renumbers = has_distinct_ranks(reports);
    array_each (report, reports) {
        size = max64(size, view->by_torchrun ? report->torchrun.size : report->step.task_count);
        running |= !report->ended && !report->torchrun.outcome;
        array_each (task, &report->tasks)
            if (task->status && !crash_signal(task->status) &&
                (!view->first_exit || task->ended < view->first_exit))
                view->first_exit = task->ended;
    }
    array_each (report, reports) {
        struct step_report *copy = xalloc(array_push(&view->reports));
        *copy = *report;
        copy->tasks = (struct tasks){0};
        copy->proxy = copy->step.id = 0;
        copy->step.task_count = size;
        array_each (task, view->by_torchrun ? &report->torchrun.ranks : &report->tasks)
            *(struct task *)xalloc(array_push(&copy->tasks)) = *task;
        array_each (task, &copy->tasks)
            task->rank += renumbers ? task->rank_offset : 0;
    }
    array_each (report, &view->reports) {
        array_each (task, &report->tasks) {
            enum role role = role_of(view, report, task);
            ended += task->ended != 0;
            if (!view->counts[role]++ || failed_at(task) < failed_at(view->first[role].task))
                view->first[role] = (struct death){report, task};
        }
    }
    view->settled = ended >= size || !running;
}

static bool has_outcome(const struct step_reports *reports, enum torchrun_outcome outcome)
{
    array_each (report, reports)
        if (report->torchrun.outcome == outcome)
            return true;
    return false;
}

static bool has_failed_by_exception(const struct step_reports *reports)
{
    bool raised = false, failed = false;
    array_each (report, reports) {
        failed |= step_report_has_failed_task(report);
        array_each (task, &report->tasks)
            raised |= has_exception(task);
    }
    return raised && failed;
}

/* When Slurm kills a step, no rank has the time to exit by itself. */
static bool any_exited(const struct view *view)
{
    array_each (report, &view->reports)
        array_each (task, &report->tasks)
            if (task->ended && !crash_signal(task->status))
                return true;
    return false;
}

/* The role of the rank to name, or ROLE_NONE if there is none so far. */
static enum role choose_role(const struct view *view)
{
    const struct task *failed = view->first[ROLE_FAILED].task,
                      *terminated = view->first[ROLE_TERMINATED].task,
                      *peer = view->first[ROLE_PEER_ERROR].task;
    bool timed_out = peer && peer->exception.peer_error == PEER_TIMEOUT;
    if (terminated && (!failed || failed_at(terminated) < failed_at(failed))) {
        /* Slurm would have signalled the other ranks too, and torchrun itself. */
        bool alone = view->counts[ROLE_TERMINATED] == 1 && peer && !timed_out &&
                     view->first[ROLE_TERMINATED].report->torchrun.outcome == TORCHRUN_FAILED &&
                     !has_outcome(&view->reports, TORCHRUN_SIGNALLED);
        return alone && view->settled ? ROLE_TERMINATED : ROLE_NONE;
    }
    if (failed && !(timed_out && failed_at(peer) < failed_at(failed))) {
        bool killed = !has_exception(failed) && crash_signal(failed->status) == SIGKILL;
        return !killed || view->by_torchrun || any_exited(view) ? ROLE_FAILED : ROLE_NONE;
    }
    if (!view->settled)
        return ROLE_NONE;
    if (view->counts[ROLE_STATUS_1] && !timed_out)
        return ROLE_STATUS_1;
    return !peer ? ROLE_NONE : view->counts[ROLE_LEFT] && !timed_out ? ROLE_LEFT : ROLE_PEER_ERROR;
}

/* Rewrites the ranks so that crash.c takes all other roles for consequences. */
static void view_keep_role(struct view *view, enum role kept)
{
    array_each (report, &view->reports) {
        for (size_t i = report->tasks.count; i-- > 0;) { /* a role depends on the earlier ranks */
            struct task *task = &report->tasks.at[i];
            bool is_kept = role_of(view, report, task) == kept, raised = has_exception(task);
            task->ended = is_kept ? failed_at(task) : MAX_NUMBER;
            task->status = raised ? EXIT_1 : task->status;
            if (!raised || !is_kept)
                task->exception = (struct python_exception){0};
        }
    }
}

static void add_line(struct finding *finding, const struct python_exception *exception)
{
    finding_set_text(finding, "file", exception->file);
    finding_set_number(finding, "line", exception->line);
}

static void name_no_rank(struct finding *finding, const char *advice)
{
    text_replace(&finding->ranks, NULL);
    text_replace(&finding->nodes, NULL);
    finding_advise(finding, "%s", advice);
}

static void complete(struct finding *finding, const struct view *view, enum role role,
                     const struct python_exception *peer)
{
    const struct task *first = view->first[role].task;
    if (first->exception.time) {
        finding_set_text(finding, "exception", first->exception.type);
        add_line(finding, &first->exception);
    } else if (peer->file) {
        finding_summarize(finding, "%s, waiting at %s", finding->summary,
                          python_exception_place(peer).text);
        add_line(finding, peer);
    }
    if (role == ROLE_STATUS_1 && view->counts[role] > 1) {
        name_no_rank(finding, "Another rank may have failed before it and exited later: see the "
                              "first error in the job's output.");
        return;
    }
    if (role == ROLE_PEER_ERROR)
        name_no_rank(finding,
                     peer->peer_error == PEER_TIMEOUT
                         ? "That rank was only waiting. The cause is a rank that did not "
                           "make the same call."
                         : "That rank lost its connection to another, of which no failure "
                           "is known. Look at the network, and at ranks outside the step.");
    if (role == ROLE_LEFT && !first->status_unknown)
        finding_advise(finding,
                       "Every rank must make the same collective calls. With uneven "
                       "inputs, use DistributedSampler or DistributedDataParallel.join().");
    if (view->reports.at[0].step.task_count > 1)
        finding_set_text(finding, "framework", "pytorch");
}

static void add_oom_kills(const struct step_reports *reports, struct findings *out)
{
    struct merge merge = {0};
    array_each (report, reports) {
        array_each (finding, &report->torchrun.findings) {
            findings_drop(out, finding->code); /* the same kill, without its rank */
            merge_add(&merge, report->node, finding);
        }
    }
    merge_finish(&merge, 0, out);
}

bool training_crash_judge(const struct step_reports *reports, const struct node_lookup *lookup,
                          struct findings *out)
{
    CLEANUP(view_free) struct view view = {.by_torchrun = has_outcome(reports, TORCHRUN_FAILED)};
    if (!view.by_torchrun && !has_failed_by_exception(reports))
        return has_outcome(reports, TORCHRUN_SIGNALLED);
    if (findings_have(out, CODE_HANG_DEADLOCK, SEVERITY_FAIL))
        return true; /* the ranks were killed or timed out because of it */
    view_fill(&view, reports);
    enum role role = choose_role(&view);
    if (view.by_torchrun)
        add_oom_kills(reports, out);
    if (role == ROLE_NONE)
        return view.by_torchrun || !view.counts[ROLE_FAILED];

    const struct task *waiter = view.first[ROLE_PEER_ERROR].task;
    struct python_exception peer = waiter ? waiter->exception : (struct python_exception){0};
    view_keep_role(&view, role);
    struct finding *finding = crash_explain(&view.reports, view.first[role], lookup, true, out);
    if (finding)
        complete(finding, &view, role, &peer);
    return true;
}

struct finding *training_crash_judge_node(struct step_report *report,
                                          const struct node_lookup *lookup, struct findings *out)
{
    struct step_reports own = {report, 1};
    CLEANUP(view_free) struct view view = {.by_torchrun = has_outcome(&own, TORCHRUN_FAILED)};
    if (!view.by_torchrun && !has_failed_by_exception(&own))
        return NULL;
    view_fill(&view, &own);
    if (choose_role(&view) != ROLE_FAILED || !has_exception(view.first[ROLE_FAILED].task))
        return NULL;
    view_keep_role(&view, ROLE_FAILED);
    struct finding *finding =
        crash_explain(&view.reports, view.first[ROLE_FAILED], lookup, false, out);
    if (finding)
        complete(finding, &view, ROLE_FAILED, &(struct python_exception){0});
    return finding;
}
