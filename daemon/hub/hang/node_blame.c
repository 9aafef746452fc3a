/* Joins a verdict with the nodes' GPU and fabric findings. */
#include "hub/hang/node_blame.h"

#include "base/text.h"
#include "proto/library.h"

static bool is_gpu_fault(const char *code)
{
    return (text_after(code, "gpu.") && !text_equal(code, "gpu.leftover")) ||
           text_equal(code, CODE_HARDWARE_GPU) || text_equal(code, CODE_HARDWARE_GPUS) ||
           text_equal(code, CODE_HARDWARE_PCIE);
}

static bool is_fabric_fault(const char *code)
{
    return text_equal(code, CODE_FABRIC_LINK) || text_equal(code, CODE_FABRIC_ERRORS) ||
           text_equal(code, CODE_FABRIC_CARRIER) || text_equal(code, CODE_HARDWARE_ADAPTER) ||
           text_equal(code, CODE_HARDWARE_LINK);
}

/* A node's worst finding that can stop a GPU's kernel, or NULL. */
static const struct finding *find_fault(const struct findings *findings, bool with_fabric)
{
    const struct finding *worst = NULL;
    if (findings)
        array_each (own, findings)
            if (own->severity > (worst ? worst->severity : SEVERITY_INFO) &&
                (is_gpu_fault(own->code) || (with_fabric && is_fabric_fault(own->code))))
                worst = own;
    return worst;
}

void hang_blame_nodes(const struct world *world, int64_t stall_after,
                      const struct node_lookup *lookup, struct hang_verdict *verdict)
{
    struct finding *finding = verdict->findings.at;
    if (!finding || !world_library(world)->queues_calls || verdict->age < stall_after)
        return;
    bool all_inside =
        text_equal(finding->code, CODE_HANG_STALLED) && finding->blame == BLAME_UNKNOWN;
    if (!all_inside && !text_equal(finding->code, CODE_HANG_WAITING))
        return;
    auto_ranges struct ranges culprits = {0};
    auto_names struct names nodes = {0};
    const struct finding *worst = NULL;
    ranges_parse(&culprits, text_or(finding->ranks, ""));
    array_each (rank, &world->ranks) {
        bool suspect = all_inside ? rank_is_waiting(rank)
                                  : rank->held && rank->still >= stall_after &&
                                        ranges_has(&culprits, (uint32_t)rank->rank);
        const char *node = rank->node < world->nodes.count ? world->nodes.at[rank->node] : NULL;
        const struct finding *fault =
            suspect && node ? find_fault(lookup->node(lookup->context, node).findings, all_inside)
                            : NULL;
        if (!fault || (worst && fault->severity < worst->severity))
            continue;
        if (!worst || fault->severity > worst->severity) {
            worst = fault;
            names_free(&nodes);
        }
        names_add(&nodes, node);
    }
    if (!worst)
        return;
    auto_free char *list = hostlist_fold(&nodes);
    text_set(finding->code, CODE_HANG_STALLED);
    finding->severity = SEVERITY_FAIL;
    finding->blame = BLAME_NODE;
    finding_summarize(finding, "%s; there is a %s fault on %.200s (%s)", finding->summary,
                      is_gpu_fault(worst->code) ? "GPU" : "fabric", list, worst->code);
    finding_set_nodes(finding, list);
    finding_set_text(finding, "node_fault", worst->code);
    text_replace(&finding->advice, NULL);
    finding_advise(finding,
                   "That is unlikely to be your program's fault. Run it again with "
                   "--exclude=%.400s, and tell the admins.",
                   list);
}
