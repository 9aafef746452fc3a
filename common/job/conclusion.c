/* Words the closing line of `rollcall why`, and why ranks were not watched. */
#include "job/conclusion.h"

#include "ipc/page.h"

enum grounds conclusion_grounds(const char *state, const struct activities *activity)
{
    if (!text_equal(state, "running"))
        return text_equal(state, "completed") ? GROUNDS_HEALTHY
               : text_equal(state, "killed")  ? GROUNDS_KILLED
                                              : GROUNDS_UNEXPLAINED;
    if (!activity)
        return GROUNDS_NOT_SEEN;
    array_each (item, activity)
        if (!text_equal(item->state, "busy"))
            return GROUNDS_IDLE;
    return activity->count ? GROUNDS_BUSY : GROUNDS_HEALTHY;
}

char *conclusion_text(enum grounds grounds, const char *job)
{
    static const char *const sentences[] = {
        [GROUNDS_HEALTHY] = "Rollcall found nothing wrong with job %s.",
        [GROUNDS_KILLED] =
            "Job %s was ended on request or at a limit. Rollcall cannot tell whether "
            "it would have finished.",
        [GROUNDS_BUSY] = "Job %s is busy. Rollcall cannot tell whether its work makes progress.",
        [GROUNDS_IDLE] = "Rollcall cannot tell whether job %s is stuck or only waiting. `rollcall "
                         "stacks` shows where it is.",
        [GROUNDS_NOT_SEEN] = "Rollcall cannot tell how job %s is doing: it has no answer from some "
                             "of the job's nodes.",
        [GROUNDS_UNEXPLAINED] = "Job %s failed, and Rollcall did not find the cause."};
    return text_format(sentences[grounds], job);
}

static const char *reason_of(const struct step_report *report, bool tracker_on)
{
    static const char *const reasons[UNWATCHED_REASONS] = {
        [UNWATCHED_UNKNOWN_ABI] = "its MPI has the ABI of neither Open MPI nor MPICH",
        [UNWATCHED_PROTECTED] = "a security policy keeps the tracker from attaching to its MPI",
        [UNWATCHED_NO_PAGE] = "the job's limits on file size, descriptors or memory are too low",
        [UNWATCHED_NO_INIT] = "it calls MPI without MPI_Init, as with MPI sessions",
        [UNWATCHED_CONTAINER] = ("the tracker could not be loaded in its container, so NCCL calls "
                                 "and Python exceptions were not watched either")};
    if (report->unwatched > UNWATCHED_NONE && report->unwatched < UNWATCHED_REASONS)
        return reasons[report->unwatched];
    return report->step.hang_off ? "the job has turned the tracker off"
           : !tracker_on         ? "the site has not turned the tracker on for this job"
           : report->mpi
               ? "the tracker saw no MPI_Init; LD_PRELOAD may have been replaced, or the program "
                 "had not got that far"
               : "the program has not called MPI, is linked statically, or runs in a container or "
                 "without the step's LD_PRELOAD";
}

char *conclusion_unwatched(const struct step_reports *reports, bool running, bool tracker_on)
{
    auto_names struct names nodes = {0};
    const struct step_report *first = NULL;
    bool any_tracked = false;
    array_each (report, reports)
        any_tracked |= report->tracked != 0;
    array_each (report, reports) {
        /* The ranks that mpirun starts itself belong to the step that it runs in, and mpirun may
         * start none on some of its nodes. */
        bool expected = !report->external && step_has_ranks(&report->step) &&
                        report->launch != LAUNCH_FAILED &&
                        (any_tracked ? !report->proxy : running || report->mpi);
        if (!report->unwatched && (report->tracked || !expected))
            continue;
        first = !first || (report->unwatched && !first->unwatched) ? report : first;
        names_add(&nodes, report->node);
    }
    auto_free char *list = any_tracked ? hostlist_fold(&nodes) : NULL;
    return first ? text_format("MPI progress was not watched%s%.200s: %s", list ? " on " : "",
                               text_or(list, ""), reason_of(first, tracker_on))
                 : NULL;
}
