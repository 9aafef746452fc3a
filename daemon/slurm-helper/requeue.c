/* slurm_requeue takes one task of an array by its own id, where `scontrol requeue` would take the
 * whole array. It takes all components of a heterogeneous job by the first one's id. */
#include "slurm-helper/requeue.h"

#include <slurm/slurm_errno.h>

#include "slurm-helper/query.h"

static struct slurm_job_record load(int64_t id)
{
    struct slurm_job_records jobs = {0};
    query_job((uint32_t)id, &jobs);
    struct slurm_job_record job = jobs.count ? jobs.at[0] : (struct slurm_job_record){.uid = -1};
    text_replace(&job.required_nodes, NULL);
    free(jobs.at);
    return job;
}

void requeue_job(const struct slurm_job_record *wanted, struct slurm_result *result)
{
#if SLURM_VERSION_NUMBER < SLURM_VERSION_NUM(26, 5, 0)
    uint32_t id = (uint32_t)wanted->job;
#else
    slurm_step_id_t id = SLURM_STEP_ID_INITIALIZER;
    id.job_id = (uint32_t)wanted->job;
#endif
    struct slurm_job_record job = load(wanted->job);
    bool same = job.uid == wanted->uid && job.running && job.started == wanted->started &&
                job.restarts == wanted->restarts;
    /* With JOB_RUNNING, slurmctld leaves a job that has just ended alone, and reports success. */
    if (same && slurm_requeue(id, JOB_RUNNING) != SLURM_SUCCESS)
        text_replace(&result->error, slurm_strerror(errno));
    else if (!same || load(wanted->job).restarts == job.restarts)
        result->skipped = text_format("%lld", (long long)wanted->job);
}
