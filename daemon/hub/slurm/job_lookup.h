/* Asks slurmctld which job has an id now. */
#pragma once

#include "base/base.h"

/* What slurmctld has said of a job id. */
struct slurm_job {
    int64_t id;
    int64_t uid;       /* -1 if it has no such job, or did not answer */
    int64_t submitted; /* 0 if the job was requeued, which resets the time */
    int64_t as_of;     /* when it was asked, on the steady clock; 0 before the first answer */
    bool never_ran;    /* it is pending for the first time, so no stored step is its own */
    bool wanted, in_flight;
};

/* Starts the module. `answered` is called after each reply from Slurm. */
void job_lookup_open(void (*answered)(void));

/* Slurm's answer to a question asked at `since` or later. If there is none yet, it asks and returns
 * NULL. */
const struct slurm_job *job_lookup_get(int64_t id, int64_t since);

/* Ends the child, and frees the timer. */
void job_lookup_close(void);
