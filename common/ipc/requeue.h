/* How a batch job is requeued after a node's fault: the terms that slurmstepd, rollcalld and the
 * hub share.
 *
 * The hub requeues only a job that Slurm still has as running. So dependents never see it fail, and
 * a job that was cancelled or timed out cannot be revived. For that, slurmstepd delays the end of a
 * script that has failed, or one of whose sruns has, or whose last mpirun has, until the hub has
 * decided. Only the tracker shows how an mpirun has ended.
 *
 * The hub speaks to the batch step through messages with the ids below (delivery/protocol.h).
 */
#pragma once

#include <strings.h>

#include "base/hostlist.h"
#include "ipc/step.h"

#define MAX_REQUEUES 3

/* The longest that slurmstepd delays a script's end. */
#define REQUEUE_HOLD (30 * SECOND)

/* The job is about to be requeued, so its output must be saved. */
#define REQUEUE_BEGUN_ID "requeue#begun"
/* Slurm has requeued the job. */
#define REQUEUE_DONE_ID "requeue#done"
/* This run will not be requeued. */
#define REQUEUE_DECLINED_ID "requeue#declined"

/* The values of a step's `requeue`. The numbers are part of the format. */
enum requeue_choice { REQUEUE_UNSET, REQUEUE_ON, REQUEUE_OFF };

/* What the tracker has seen of a job's mpiruns on its script's node. The numbers are part of the
 * format. */
enum mpirun_state {
    MPIRUN_NO_FAILURE,
    MPIRUN_FAILED,  /* the last one has lost a rank */
    MPIRUN_RETRIED, /* another MPI program has started since */
};

/* Whether the step is a batch script whose job has asked for requeueing, or has not opted out in
 * one of the site's `partitions`, which may be NULL. */
static inline bool requeue_applies(const struct step *step, const char *partitions)
{
    if (step->id != STEP_BATCH || step->requeue != REQUEUE_UNSET)
        return step->id == STEP_BATCH && step->requeue == REQUEUE_ON;
    return text_or(partitions, NULL) && (!strcasecmp(partitions, "all") ||
                                         text_in_list(partitions, text_or(step->partition, "")));
}

/* Whether these ids, which a batch step has shown, include the hub's last word on its run. */
static inline bool requeue_is_settled(const struct names *shown)
{
    return names_has(shown, REQUEUE_DONE_ID) || names_has(shown, REQUEUE_DECLINED_ID);
}
