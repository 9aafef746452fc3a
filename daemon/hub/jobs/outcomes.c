/* One row for each run of a job: how it ended, and where.
 *
 * A step's nodes report its end one by one. So each report only marks the step, and it is judged
 * once the reports have stopped. Judging is idempotent.
 */
#include "hub/jobs/outcomes.h"

#include "base/clock.h"
#include "hub/cluster/node_table.h"
#include "hub/core/service.h"
#include "hub/db/db.h"
#include "hub/db/outcomes.h"
#include "hub/db/steps.h"
#include "hub/jobs/ending.h"
#include "hub/jobs/job_inventory.h"
#include "hub/jobs/slow_ranks.h"
#include "hub/jobs/steps.h"

#define SETTLE (3 * SECOND)
#define BATCH 100
#define SLICE 10 /* ms for which the timer may hold the event loop */

static struct event *timer;

void outcomes_notice_end(int64_t key)
{
    db_ended_step_add(key);
    timer_hasten(timer, SETTLE);
}

static void judge(int64_t key, int64_t job, bool troubled)
{
    CLEANUP(step_reports_free) struct step_reports reports = {0}, script = {0};
    auto_findings struct findings found = {0};
    auto_names struct names nodes = {0};
    struct node_lookup lookup = node_table_lookup();
    steps_load(key, &reports);
    if (!reports.count)
        return;
    /* Open MPI's mpirun runs its own node's ranks in the batch step. */
    if (reports.at[0].step.unheard)
        steps_load(db_step_batch_key(&reports.at[0].step), &script);
    slow_ranks_record(&reports, &script);
    if (troubled)
        steps_verdict(key, &reports, &found);
    enum ending ending = ending_of(&reports, &found, &lookup);
    job_inventory_record(job, &reports, &found, ending);
    if (ending == ENDING_UNKNOWN)
        return;
    ending_nodes(&reports, ending, &nodes);
    array_each (report, &script)
        names_add(&nodes, report->node);
    db_outcome_merge(job, &reports.at[0].step, ending, &nodes);
}

/* Begins no further step after `deadline`. True if there may be more. */
static bool judge_some(int64_t settle, int64_t deadline)
{
    struct ended_step steps[BATCH];
    size_t count = db_ended_steps_due(settle, steps, BATCH), done = 0;
    if (!count)
        return false;
    db_begin(false);
    do {
        judge(steps[done].key, steps[done].job, steps[done].troubled);
        db_ended_step_remove(steps[done].key);
    } while (++done < count && clock_steady() < deadline);
    return db_commit() == 0 && (done < count || count == BATCH);
}

void outcomes_catch_up(void)
{
    judge_some(0, INT64_MAX);
}

static void on_timer(void)
{
    if (judge_some(SETTLE, clock_steady() + SLICE))
        timer_set(timer, SLICE);
    else if (db_ended_steps_any())
        timer_set(timer, SETTLE);
}

void outcomes_open(void)
{
    timer = hub_timer(on_timer);
    timer_set(timer, SETTLE);
}

void outcomes_close(void)
{
    event_free(timer);
}
