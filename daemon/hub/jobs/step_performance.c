#include "hub/jobs/step_performance.h"

#include "job/performance.h"
#include "job/waiting_map.h"

static bool is_same_run(const struct step *a, const struct step *b)
{
    return step_job(a) == step_job(b) && a->restart == b->restart && a->generation == b->generation;
}

/* A script that only starts steps leaves its CPUs and GPUs to them, so its own use says nothing. */
static bool only_starts_steps(const struct job_query *query, const struct step_report *script)
{
    if (script->timing.ranks.count)
        return false;
    job_query_each (other, query) {
        const struct step *step = &other->reports.at[0].step;
        if (step_has_ranks(step) && is_same_run(step, &script->step))
            return true;
    }
    return query->name.step >= 0 || query->total > (int64_t)query->count;
}

struct performance step_performance(const struct job_query *query, const struct queried_step *step)
{
    const struct step_report *first = &step->reports.at[0];
    const char *name = performance_world(&step->reports);
    struct node_timings world = {0};
    if (first->step.id == STEP_INTERACTIVE ||
        (!step_has_ranks(&first->step) && only_starts_steps(query, first)))
        return (struct performance){0};
    bool shown_elsewhere = false;
    job_query_each (other, query) {
        size_t before = world.count;
        if (is_same_run(&other->reports.at[0].step, &first->step))
            performance_add_timings(&other->reports, name, &world);
        shown_elsewhere |= other != step && world.count > before && !step_has_ranks(&first->step);
    }
    struct performance summary =
        performance_summarize(&step->reports, shown_elsewhere ? &(struct node_timings){0} : &world);
    free(world.at);
    return summary;
}

char *step_performance_map(const struct job_query *query, int64_t job, const char *world,
                           int64_t most)
{
    struct node_timings timings = {0};
    job_query_each (step, query)
        if (step_job(&step->reports.at[0].step) == job && !verdict_has_ended(&step->reports))
            performance_add_timings(&step->reports, world, &timings);
    char *map = waiting_map_make(&timings, true, most);
    free(timings.at);
    return map;
}
