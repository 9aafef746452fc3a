#include "hub/jobs/snapshot_budget.h"

#define NODES_PER_MS 10      /* commands sent, and answers received */
#define TIMING_FACTOR 4      /* each node also sends a step report */
#define ROUTINE_SLACK MINUTE /* so that a small job is never held back */

/* The users whose cost is not yet back within their share. */
static struct {
    struct debtor {
        uid_t uid;
        int64_t repaid_at;
    } * at;
    size_t count;
} debtors;

static struct debtor *find(uid_t uid)
{
    array_each (debtor, &debtors)
        if (debtor->uid == uid)
            return debtor;
    return NULL;
}

int64_t snapshot_budget_estimate(size_t nodes, bool with_timing)
{
    return 1 + (int64_t)nodes * (with_timing ? TIMING_FACTOR : 1) / NODES_PER_MS;
}

int64_t snapshot_budget_ready_at(uid_t uid, const struct job_budget *job,
                                 enum snapshot_reason reason)
{
    const struct debtor *debtor = find(uid);
    bool has_priority = reason == SNAPSHOT_URGENT || reason == SNAPSHOT_CONFIRM;
    int64_t burst = has_priority ? USER_BURST : USER_BURST / 2;
    int64_t ready_at = debtor ? debtor->repaid_at - USER_SHARE_DIVISOR * burst : 0;
    if (reason > SNAPSHOT_ROUTINE)
        return ready_at;
    burst = reason == SNAPSHOT_ROUTINE ? (ROUTINE_BURST - 1) * job->last_cost : 0;
    return max64(ready_at, job->repaid_at - ROUTINE_SHARE_DIVISOR * burst - ROUTINE_SLACK);
}

void snapshot_budget_charge(uid_t uid, int64_t cost, int64_t now)
{
    for (size_t i = debtors.count; i-- > 0;)
        if (debtors.at[i].repaid_at <= now)
            debtors.at[i] = debtors.at[--debtors.count];
    struct debtor *debtor = find(uid);
    if (!debtor && (debtor = array_push(&debtors)))
        *debtor = (struct debtor){uid, now};
    if (debtor)
        debtor->repaid_at += USER_SHARE_DIVISOR * cost;
}

/* The debt is capped, since rounds for other reasons add to it without waiting for it. */
void snapshot_budget_charge_job(struct job_budget *job, int64_t cost, int64_t now)
{
    int64_t period = ROUTINE_SHARE_DIVISOR * cost;
    job->repaid_at =
        min64(max64(job->repaid_at, now) + period, now + ROUTINE_BURST * period + ROUTINE_SLACK);
    job->last_cost = cost;
}

void snapshot_budget_close(void)
{
    free(debtors.at);
    debtors = (__typeof__(debtors)){0};
}
