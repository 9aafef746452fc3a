#include "hub/jobs/slow_ranks.h"

#include "base/alloc.h"
#include "hub/cluster/node_table.h"
#include "hub/db/hits.h"
#include "job/slow_blame.h"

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

/* Fills an empty list with the summaries of the world that `member`, one of the query's reports,
 * has sampled. mpirun spreads a world over two steps. The caller frees `at`. */
static void collect_world(const struct job_query *query, const struct step_report *member,
                          struct node_timings *world)
{
    job_query_each (step, query) {
        array_each (report, &step->reports) {
            if (!in_same_world(report, member))
                continue;
            *(struct node_timing *)xalloc(array_push(world)) = (struct node_timing){
                report->node, module_name(report->node), &report->timing, &report->slow_causes};
            world->running |= !report->ended;
        }
    }
}

static void add_cause(const struct job_query *query, const struct step_report *member,
                      const struct straggler *straggler, struct finding *finding)
{
    struct world_reports reports = {0};
    job_query_each (step, query)
        array_each (report, &step->reports)
            if (in_same_world(report, member))
                *(const struct step_report **)xalloc(array_push(&reports)) = report;
    slow_blame_apply(straggler, &reports, finding);
    free(reports.at);
}

/* The last finding may repeat the one that the user was shown, which is stored with its step. That
 * one stands unless the cause is still seen. */
static void drop_repeat(struct findings *out)
{
    const struct finding *last = &out->at[out->count - 1];
    for (size_t i = 0; i + 1 < out->count; i++) {
        const struct finding *shown = &out->at[i];
        if (finding_alike(shown, last) && shown->blame == BLAME_NODE &&
            text_equal(shown->ranks, last->ranks)) {
            findings_remove(out, last->blame == BLAME_NODE ? i : out->count - 1);
            return;
        }
    }
}

static void judge_world(const struct job_query *query, const struct step_report *member,
                        struct findings *out)
{
    struct node_timings world = {0};
    CLEANUP(stragglers_free) struct stragglers stragglers = {0};
    collect_world(query, member, &world);
    stragglers_find(&world, &stragglers);
    array_each (straggler, &stragglers) {
        struct finding *finding = straggler_describe(straggler, &world, out);
        finding_set_text(finding, "step", step_name(&member->step).text);
        add_cause(query, member, straggler, finding);
        drop_repeat(out);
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

/* The first and the last rank are often slow by design, and low node numbers get the first. A
 * user's stray process must not make a node a suspect. */
static bool counts_against_nodes(const struct finding *finding, int64_t size)
{
    auto_ranges struct ranges ranks = {0};
    ranges_parse(&ranks, text_or(finding->ranks, ""));
    return (finding->blame == BLAME_NODE && !finding_evidence(finding, "user_process")) ||
           (!finding_evidence(finding, "cause") && !ranges_has(&ranks, 0) &&
            !ranges_has(&ranks, (uint32_t)size - 1));
}

void slow_ranks_record(const struct step_reports *reports, const struct step_reports *script)
{
    const struct step_report *member = NULL;
    array_each (report, reports)
        if (report->timing.ranks.count)
            member = report;
    if (!member)
        return;
    struct job_query query = {.count = 2, .steps = {{.reports = *reports}, {.reports = *script}}};
    auto_findings struct findings found = {0};
    judge_world(&query, member, &found);
    array_each (finding, &found) {
        auto_names struct names nodes = {0};
        if (counts_against_nodes(finding, member->timing.size))
            hostlist_expand(&nodes, finding->nodes);
        array_each (node, &nodes)
            db_slow_job_add(&member->step, *node, finding->blame == BLAME_NODE);
    }
}
