/* One row for each run of a job: how it ended, and where.
 *
 * A step's nodes report its end one by one. So each report only marks the step, and it is judged
 * once they have paused. Judging a step again does no harm.
 */
#include "base/clock.h"
#include "hub.h"
#include "hub/suspects/outcome.h"

#define SETTLE (3 * SECOND)
#define BATCH 100

void outcomes_notice_end(struct hub *hub, int64_t key)
{
    store_run(&hub->store, "REPLACE INTO unjudged VALUES (?, ?)", NUMBER(key),
              NUMBER(clock_wall()));
    timer_hasten(hub->outcomes_timer, SETTLE);
}

static void store_outcome(struct store *store, int64_t job, const struct step *step,
                          enum ending ending, struct names *nodes)
{
    const char *name = text_basename(text_or(step->program, ""));
    int64_t program = (int64_t)text_hash(TEXT_HASH_START, name, strlen(name));
    int64_t started = step->started;
    store_each (row, store,
                "SELECT ending, nodes, program, started FROM outcome"
                " WHERE job = ? AND restart = ? AND uid = ? AND generation = ?",
                NUMBER(job), NUMBER(step->restart), NUMBER(step->uid), NUMBER(step->generation)) {
        if (row_number(row, 0) > ending)
            return;
        if (row_number(row, 0) < ending)
            continue;
        hostlist_expand(nodes, row_text(row, 1));
        program = step_has_ranks(step) ? program : row_number(row, 2);
        started = min64(started, row_number(row, 3));
    }
    auto_free char *list = hostlist_fold(nodes);
    if (list)
        store_run(store, "REPLACE INTO outcome VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", NUMBER(job),
                  NUMBER(step->restart), NUMBER(step->uid), NUMBER(step->array_job),
                  NUMBER(program), NUMBER(started), NUMBER(ending), TEXT(list),
                  NUMBER(step->generation), NUMBER(step->submitted));
}

static void judge(struct hub *hub, int64_t key, int64_t job, bool troubled)
{
    CLEANUP(step_reports_free) struct step_reports reports = {0}, script = {0};
    auto_findings struct findings found = {0};
    auto_names struct names nodes = {0};
    struct node_lookup around = roster_surroundings(hub);
    jobs_load(hub, key, &reports);
    if (!reports.count)
        return;
    if (troubled)
        jobs_verdict(hub, key, &reports, &found);
    enum ending ending = ending_of(&reports, &found, &around);
    if (ending == ENDING_MUTE)
        return;
    ending_nodes(&reports, ending, &nodes);
    /* Open MPI's mpirun runs its own node's ranks in the batch step. */
    if (reports.at[0].step.unheard)
        jobs_load(hub, jobs_batch_of(hub, &reports.at[0].step), &script);
    array_each (report, &script)
        names_add(&nodes, report->node);
    store_outcome(&hub->store, job, &reports.at[0].step, ending, &nodes);
}

/* True if there may be more. A time ahead of the clock means that the clock was set back. */
static bool judge_some(struct hub *hub, int64_t settle)
{
    struct {
        int64_t key, job, troubled;
    } steps[BATCH];
    int64_t now = clock_wall();
    size_t count = 0;
    store_each (row, &hub->store,
                "SELECT key, job, troubled FROM unjudged CROSS JOIN step ON key = unjudged.step"
                " WHERE unjudged.time NOT BETWEEN ? AND ? LIMIT ?",
                NUMBER(now - settle + 1), NUMBER(now), NUMBER(BATCH)) {
        steps[count].key = row_number(row, 0);
        steps[count].job = row_number(row, 1);
        steps[count++].troubled = row_number(row, 2);
    }
    if (!count)
        return false;
    store_begin(&hub->store, false);
    for (size_t i = 0; i < count; i++) {
        judge(hub, steps[i].key, steps[i].job, steps[i].troubled);
        store_run(&hub->store, "DELETE FROM unjudged WHERE step = ?", NUMBER(steps[i].key));
    }
    return record_commit(hub) == 0 && count == BATCH;
}

void outcomes_catch_up(struct hub *hub)
{
    judge_some(hub, 0);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct hub *hub = context;
    if (judge_some(hub, SETTLE))
        timer_set(hub->outcomes_timer, SECOND / 50);
    else if (store_number(&hub->store, 0, "SELECT 1 FROM unjudged", {0}))
        timer_set(hub->outcomes_timer, SETTLE);
}

void outcomes_open(struct hub *hub)
{
    hub->outcomes_timer = timer_new(&hub->service, on_timer, hub);
    timer_set(hub->outcomes_timer, SETTLE);
}

void outcomes_close(struct hub *hub)
{
    event_free(hub->outcomes_timer);
}
