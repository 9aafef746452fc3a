/* Decides which drained nodes to reboot, and when a reboot has failed. */
#include "hub/policy/repair.h"

#include "hub/policy/job_scripts.h"

static bool is_fixed_by_reboot(const struct finding *finding, const struct config *config)
{
    const struct evidence *repair = finding_evidence(finding, "repair");
    return finding_is_fault(finding) && text_in_list(config->reboot_for, finding->code) &&
           (!text_after(finding->code, "gpu.") ||
            (repair && (text_equal(repair->text, "reset") || text_equal(repair->text, "reboot"))));
}

/* A GPU that fails also has an Xid in the kernel's log, and may be missing from the count. */
static bool repeats_gpu_fault(const struct node *node, const struct finding *finding,
                              const struct config *config)
{
    const struct evidence *gpu = finding_evidence(finding, "gpu");
    if (!text_equal(finding->code, CODE_HARDWARE_GPU) &&
        !text_equal(finding->code, CODE_HARDWARE_GPUS))
        return false;
    array_each (other, &node->findings) {
        const struct evidence *other_gpu = finding_evidence(other, "gpu");
        if (text_after(other->code, "gpu.") && is_fixed_by_reboot(other, config) &&
            (!gpu || !other_gpu || gpu->number == other_gpu->number))
            return true;
    }
    return false;
}

static bool is_held_for_fault(const struct node *node)
{
    return (node->hold.kind == HOLD_NODE || node->hold.kind == HOLD_MODULE) &&
           !node->hold.provisional;
}

const char *repair_failure(const struct node *node, const struct config *config, int64_t now)
{
    const struct hold *hold = &node->hold;
    if (hold->reboot != REBOOT_ASKED || hold->dry_run || !is_held_for_fault(node))
        return NULL;
    bool late = now - hold->rebooted_at >= REBOOT_TIMEOUT;
    if (node->absent || node->silent || node->down)
        return late ? "has not come back from its reboot" : NULL;
    array_each (finding, &node->findings) {
        /* The hub takes whatever a node reports after a boot as new. */
        if (node->current && is_fixed_by_reboot(finding, config) &&
            finding_since(finding) > hold->rebooted_at)
            return "has the fault again after its reboot";
        if (node->current && is_fixed_by_reboot(finding, config) && late)
            return "was not rebooted by Slurm within an hour";
    }
    return NULL;
}

/* A reboot would wipe the record of another fault, such as a machine check, without fixing it. */
static const struct finding *cause(const struct node *node, const struct config *config,
                                   const struct blames *blames, int64_t now)
{
    const struct finding *found = NULL;
    array_each (finding, &node->findings) {
        if (!finding_is_fault(finding) || repeats_gpu_fault(node, finding, config))
            continue;
        if (!is_fixed_by_reboot(finding, config) || !node_suffers(node, finding, now) ||
            blames_in_grace(blames, config, node, finding, now))
            return NULL;
        found = found ? found : finding;
    }
    return found;
}

static bool may_reboot(const struct node *node, const struct config *config, int64_t now)
{
    const struct hold *hold = &node->hold;
    return is_held_for_fault(node) && hold->reboot == REBOOT_NONE &&
           hold->dry_run == (config->drain == DRAIN_DRY_RUN) && node->owner != OWNER_OTHER &&
           node->in_scope && node->current && !node->absent && !node->down && !node->busy &&
           now >= node->retry_at && job_scripts_passed(node, now) && hold_time(hold, config) >= 0 &&
           now - hold->drains[0] >= config->hold &&
           (!hold->rebooted_at || now - hold->rebooted_at >= REBOOT_GAP);
}

static int64_t room_left(const struct cluster *cluster, const struct config *config, int64_t now)
{
    int64_t present = 0, lately = 0;
    array_each (node, &cluster->nodes) {
        present += !node->absent;
        lately += node->hold.rebooted_at && now - node->hold.rebooted_at < REBOOT_WINDOW;
    }
    return max64(share_of(present, config->reboot_rate), 1) - lately;
}

static void report_failed_reboots(const struct cluster *cluster, struct findings *out)
{
    auto_names struct names names = {0};
    array_each (node, &cluster->nodes)
        if (is_held_for_fault(node) && node->hold.reboot == REBOOT_FAILED)
            names_add(&names, node->name);
    if (!names.count)
        return;
    auto_free char *nodes = hostlist_fold(&names);
    struct finding *finding =
        findings_add(out, CODE_NODE_UNMENDED, SEVERITY_WARN, BLAME_NODE,
                     "a reboot has not fixed %s, which will not return without a person", nodes);
    finding_advise(finding, "See rollcall history. After the repair, use rollcall resume.");
    finding_set_nodes(finding, nodes);
}

void repair_decide(const struct cluster *cluster, const struct config *config, int64_t now,
                   const bool *decided, struct plan *plan)
{
    int64_t room = config->reboot ? room_left(cluster, config, now) : 0;
    for (size_t i = 0; room > 0 && i < cluster->nodes.count; i++) {
        const struct node *node = &cluster->nodes.at[i];
        const struct finding *fault = !decided[i] && may_reboot(node, config, now)
                                          ? cause(node, config, &plan->blames, now)
                                          : NULL;
        if (!fault)
            continue;
        struct action *action =
            plan_add(plan, VERB_REBOOT, node->hold.kind, fault->code, fault->summary);
        indexes_add(&action->nodes, i);
        finding_set_nodes(findings_copy(&action->evidence, fault), node->name);
        room--;
    }
    report_failed_reboots(cluster, &plan->findings);
}
