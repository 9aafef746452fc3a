#include "hub/jobs/idle_gpus.h"

#include "base/alloc.h"
#include "binding/gpu_use.h"
#include "finding/merge.h"

/* One step's use of one node's GPUs. */
struct node_use {
    const char *node;
    const struct gpu_use *use;
};

static int compare_nodes(const void *a, const void *b)
{
    return strcmp(((const struct node_use *)a)->node, ((const struct node_use *)b)->node);
}

void idle_gpus_judge(const struct job_query *query, struct findings *out)
{
    struct {
        struct node_use *at;
        size_t count;
    } uses = {0};
    struct merge merge = {0};
    bool exempt = query->name.step >= 0 || query->total > (int64_t)query->count ||
                  findings_find(out, CODE_BINDING_GPU_SHARED);
    job_query_each (step, query) {
        exempt |= step->reports.at[0].step.id == STEP_INTERACTIVE;
        array_each (report, &step->reports)
            if (report->gpus.allocated)
                *(struct node_use *)xalloc(array_push(&uses)) =
                    (struct node_use){report->node, &report->gpus};
    }
    array_sort(&uses, compare_nodes);
    for (size_t next = 0; !exempt && next < uses.count;) {
        const char *node = uses.at[next].node;
        CLEANUP(gpu_use_free) struct gpu_use total = {0};
        auto_findings struct findings found = {0};
        while (next < uses.count && text_equal(uses.at[next].node, node))
            gpu_use_add(&total, uses.at[next++].use);
        gpu_use_judge(&total, &found);
        array_each (finding, &found)
            merge_add(&merge, node, finding);
    }
    merge_finish(&merge, 0, out);
    free(uses.at);
}
