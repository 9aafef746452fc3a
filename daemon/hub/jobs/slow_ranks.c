#include "hub/jobs/slow_ranks.h"

#include "base/alloc.h"
#include "hub/cluster/node_table.h"

/* A world's name can recur after a requeue or a restart, so the times must overlap too. */
static bool in_same_world(const struct step_report *a, const struct step_report *b)
{
    return a->timing.ranks.count && b->timing.ranks.count &&
           step_job(&a->step) == step_job(&b->step) &&
           text_equal(a->timing.world, b->timing.world) && a->timing.since <= b->timing.until &&
           b->timing.since <= a->timing.until;
}

static const char *module_name(const char *name)
{
    const struct cluster *cluster = node_table();
    const struct node *node = cluster_find(node_table(), name);
    return node && node->module != NO_MODULE ? cluster->modules.at[node->module].name.text : NULL;
}

void slow_ranks_world(const struct job_query *query, const struct step_report *member,
                      struct node_timings *world)
{
    job_query_each (step, query) {
        array_each (report, &step->reports) {
            if (!in_same_world(report, member))
                continue;
            *(struct node_timing *)xalloc(array_push(world)) =
                (struct node_timing){report->node, module_name(report->node), &report->timing};
            world->running |= !report->ended;
        }
    }
}

static void judge_world(const struct job_query *query, const struct step_report *member,
                        struct findings *out)
{
    struct node_timings world = {0};
    CLEANUP(stragglers_free) struct stragglers stragglers = {0};
    slow_ranks_world(query, member, &world);
    stragglers_find(&world, &stragglers);
    array_each (straggler, &stragglers) {
        struct finding *finding = straggler_describe(straggler, &world, out);
        finding_set_text(finding, "step", step_name(&member->step).text);
    }
    free(world.at);
}

void slow_ranks_judge(const struct job_query *query, struct findings *out)
{
    const struct step_report *judged[MAX_STEPS_SHOWN];
    size_t count = 0;
    job_query_each (step, query) {
        array_each (report, &step->reports) {
            bool skip = !report->timing.ranks.count || count == COUNT(judged);
            for (size_t i = 0; i < count && !skip; i++)
                skip = in_same_world(report, judged[i]);
            if (skip)
                continue;
            judged[count++] = report;
            judge_world(query, report, out);
        }
    }
}
