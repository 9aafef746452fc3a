/* Distinguishes jobs that have the same id. Slurm reuses ids when they wrap at MaxJobId, and when
 * slurmctld loses its state.
 *
 * A job is identified by its id, its owner and its submit time. Each run of it, the first and one
 * for each requeue, has a generation. SPANK's restart count cannot serve for that, because
 * slurmstepd never sets it.
 *
 * Some steps have no submit time: those of `srun --jobid`, of jobs submitted through the API, and
 * of older plugins. Such a step joins the run that is nearest in time, unless the two contradict
 * each other.
 */
#pragma once

#include "proto/job_name.h"
#include "proto/step_report.h"

/* Allowed between a login node's clock and a compute node's. */
#define SUBMIT_SKEW MINUTE

/* One run of one job, as one of its stored steps describes it. */
struct job_identity {
    int64_t job;        /* the id that its steps are stored under */
    int64_t uid;        /* -1 if there is no such job */
    int64_t generation; /* 0 for what was stored in format version 1 */
    int64_t submitted;  /* 0 if unknown */
    int64_t array_job;  /* 0 outside an array */
    int64_t step_key;   /* that step's row */
    int64_t started;    /* that step's start, on its node's clock */
};

/* The run that a step report belongs to, which may be a new one. `job` is the id to store it
 * under, and report->node must be set. Call it inside a transaction. */
struct job_identity identity_of_report(int64_t job, const struct step_report *report);

/* The latest run of the latest job with this name. A job's claim to be part of an array or of a
 * heterogeneous job displaces another user's job only if it is `viewer`'s own. If `submitted` is
 * not 0, only the viewer's job with that submit time is found. */
struct job_identity identity_find(const struct job_name *name, int64_t viewer, int64_t submitted);

/* The latest run that is stored under exactly this id. */
struct job_identity identity_latest_with_id(int64_t job);

/* The run that has this user's latest step. */
struct job_identity identity_latest_of_user(int64_t uid);

/* How many stored runs of the step's job came before the step's own. */
int64_t identity_count_requeues(const struct step *step);

/* Whether the job that slurmctld now has under this id is another than the stored one. `submitted`
 * is Slurm's submit time, or 0 if a requeue has reset it. `node_clock_offset` is how far the clock
 * of the stored step's node is ahead. */
bool identity_is_superseded(const struct job_identity *stored, int64_t uid, int64_t submitted,
                            int64_t node_clock_offset);
