/* Joins a verdict with the nodes' GPU and fabric findings. */
#include "hub/hang/node_blame.h"

#include "base/text.h"
#include "job/gpu_fault.h"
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
static const struct finding *find_fault(const struct findings *findings, const char *gpus,
                                        bool with_fabric)
{
    const struct finding *worst = NULL;
    array_each (own, findings)
        if (own->severity > (worst ? worst->severity : SEVERITY_INFO) &&
            !gpu_fault_is_elsewhere(own, gpus) &&
            (is_gpu_fault(own->code) || (with_fabric && is_fabric_fault(own->code))))
            worst = own;
    return worst;
}

static const char *gpus_on(const struct step_reports *reports, const char *node)
{
    array_each (report, reports)
        if (text_equal(report->node, node))
            return report->step.gpus;
    return NULL;
}

/* `fault` is one of the first node's. */
static void blame(struct finding *finding, struct names *nodes, const struct finding *fault)
{
    auto_free char *first = xstrdup(nodes->at[0]), *list = hostlist_fold(nodes);
    const struct evidence *gpu = finding_evidence(fault, "gpu");
    if (!text_equal(finding->code, CODE_HANG_DEAD_RANK))
        text_set(finding->code, CODE_HANG_STALLED);
    finding->severity = SEVERITY_FAIL;
    finding->blame = BLAME_NODE;
    finding_summarize(finding, "%s; there is a %s fault on %.200s (%s)", finding->summary,
                      is_gpu_fault(fault->code) ? "GPU" : "fabric", list, fault->code);
    finding_set_nodes(finding, list);
    finding_set_text(finding, "node_fault", fault->code);
    if (gpu)
        finding_set_number(finding, "gpu", gpu->number);
    text_replace(&finding->advice, NULL);
    if (gpu_fault_is(fault) && !finding_evidence(fault, "uid"))
        finding_advise(finding, "On %s, %s.", first, fault->summary);
    finding_advise(finding,
                   "That is unlikely to be your program's fault. Run it again with "
                   "--exclude=%.400s, and tell the admins.",
                   list);
}

/* The nodes have already chosen the faults that can stop this step. */
static bool blame_failed_gpus(const struct step_reports *reports, struct finding *finding)
{
    auto_names struct names culprits = {0}, nodes = {0};
    const struct finding *first = NULL;
    hostlist_expand(&culprits, text_or(finding->nodes, ""));
    array_each (report, reports) {
        array_each (fault, &report->faults) {
            if (!gpu_fault_is(fault) || (culprits.count && !names_has(&culprits, report->node)))
                continue;
            first = first ? first : fault;
            names_add(&nodes, report->node);
        }
    }
    if (first)
        blame(finding, &nodes, first);
    return first;
}

void hang_blame_nodes(const struct world *world, const struct step_reports *reports,
                      int64_t stall_after, const struct node_lookup *lookup,
                      struct hang_verdict *verdict)
{
    struct finding *finding = verdict->findings.at;
    if (!finding)
        return;
    bool lasting = verdict->age >= stall_after;
    bool unexplained = text_equal(finding->code, CODE_HANG_STALLED) ||
                       text_equal(finding->code, CODE_HANG_DEAD_RANK) ||
                       (text_equal(finding->code, CODE_HANG_WAITING) && lasting);
    if ((unexplained && blame_failed_gpus(reports, finding)) ||
        !world_library(world)->queues_calls || !lasting)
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
        const struct findings *health =
            suspect && node ? lookup->node(lookup->context, node).findings : NULL;
        const struct finding *fault =
            health && health->count ? find_fault(health, gpus_on(reports, node), all_inside) : NULL;
        if (!fault || (worst && fault->severity < worst->severity))
            continue;
        if (!worst || fault->severity > worst->severity) {
            worst = fault;
            names_free(&nodes);
        }
        names_add(&nodes, node);
    }
    if (worst)
        blame(finding, &nodes, worst);
}
