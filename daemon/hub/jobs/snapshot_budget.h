/* Limits the share of the hub's time that goes to snapshots: of one user's jobs, and of one job
 * that is probably healthy. Costs are in milliseconds of CPU time, and times are on the steady
 * clock. */
#pragma once

#include <sys/types.h>

#include "base/base.h"

#define USER_SHARE_DIVISOR 10     /* a user gets a tenth of the time, */
#define USER_BURST (20 * SECOND)  /* after a burst of this much; requests may use half of it */
#define ROUTINE_SHARE_DIVISOR 200 /* a job's routine rounds get 0.5%, */
#define ROUTINE_BURST 2           /* after this many */

/* Why a snapshot is wanted. */
enum snapshot_reason {
    SNAPSHOT_REPEAT,  /* to update a verdict */
    SNAPSHOT_ROUTINE, /* ranks wait, as they have done before */
    SNAPSHOT_URGENT,  /* ranks have waited unusually long, have reached a timeout, or have died */
    SNAPSHOT_CONFIRM, /* to confirm a proof */
    SNAPSHOT_REQUEST, /* a user asks */
    SNAPSHOT_REASONS
};

/* What one job's rounds have cost. Start it as {0}. */
struct job_budget {
    int64_t repaid_at; /* when that is back within the routine share */
    int64_t last_cost; /* of a full round */
};

/* The estimated cost of asking this many nodes, and of receiving their answers. */
int64_t snapshot_budget_estimate(size_t nodes, bool with_timing);

/* The earliest time for a snapshot. `job` may be NULL for a request. */
int64_t snapshot_budget_ready_at(uid_t uid, const struct job_budget *job,
                                 enum snapshot_reason reason);

/* Charges a user. */
void snapshot_budget_charge(uid_t uid, int64_t cost, int64_t now);

/* Charges a job for a full round. */
void snapshot_budget_charge_job(struct job_budget *job, int64_t cost, int64_t now);

/* Forgets all users. */
void snapshot_budget_close(void);
