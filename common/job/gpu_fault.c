/* Relates a node's GPU faults to the steps that hold those GPUs. */
#include "job/gpu_fault.h"

#include "ipc/step.h"

#define UNCERTAIN "?"

char *gpu_fault_list_gpus(const struct gpu_facts *facts, const struct ranges *numbers,
                          const struct ranges *own)
{
    auto_ranges struct ranges possible = {0};
    bool certain = gpu_numbers_resolve(facts, numbers, own, &possible);
    auto_free char *list = ranges_text(&possible);
    return list ? text_format("%s%s", certain ? "" : UNCERTAIN, list) : NULL;
}

bool gpu_fault_is(const struct finding *finding)
{
    return text_after(finding->code, "gpu.") || text_equal(finding->code, CODE_HARDWARE_GPU) ||
           text_equal(finding->code, CODE_HARDWARE_GPUS);
}

/* No program can use the GPU while it has this fault. */
static bool makes_unusable(const char *code)
{
    return text_equal(code, CODE_GPU_LOST) || text_equal(code, CODE_GPU_DRIVER) ||
           text_equal(code, CODE_GPU_UNRESPONSIVE) || text_equal(code, CODE_GPU_FABRIC);
}

/* This fault can end the programs that run as it occurs. Later ones may work. */
static bool ends_programs(const char *code)
{
    return makes_unusable(code) || text_equal(code, CODE_GPU_NEEDS_RESET) ||
           text_equal(code, CODE_GPU_ECC) || text_equal(code, CODE_GPU_REMAP) ||
           text_equal(code, CODE_GPU_NVLINK) || text_equal(code, CODE_HARDWARE_GPU);
}

enum gpu_holding gpu_fault_holding(const struct finding *fault, const char *gpus)
{
    auto_ranges struct ranges held = {0};
    const struct evidence *index = finding_evidence(fault, "gpu");
    if (text_equal(gpus, STEP_NO_GPUS))
        return GPU_NOT_HELD;
    const char *candidates = gpus ? text_after(gpus, UNCERTAIN) : NULL;
    if (!gpus || ranges_parse(&held, candidates ? candidates : gpus) < 0 || !held.count)
        return GPU_MAYBE_HELD;
    if (index && !ranges_has(&held, (uint32_t)index->number))
        return GPU_NOT_HELD;
    if (index)
        return candidates ? GPU_MAYBE_HELD : GPU_HELD;
    bool about_one = finding_evidence(fault, "pci") || text_after(fault->code, "hardware.");
    return about_one ? GPU_MAYBE_HELD : GPU_HELD;
}

bool gpu_fault_is_elsewhere(const struct finding *finding, const char *gpus)
{
    return gpu_fault_is(finding) && gpu_fault_holding(finding, gpus) == GPU_NOT_HELD;
}

void gpu_faults_set_index(struct findings *findings, const struct gpu_facts *facts)
{
    array_each (finding, findings) {
        if (!text_equal(finding->code, CODE_HARDWARE_GPU))
            continue;
        array_each (gpu, facts) {
            char device[sizeof gpu->pci]; /* an Xid leaves out the PCI function */
            text_set(device, gpu->pci);
            device[strcspn(device, ".")] = '\0';
            if (*device && gpu->index >= 0 && strcasestr(finding->summary, device))
                finding_set_number(finding, "gpu", gpu->index);
        }
    }
}

static bool has_alike(const struct findings *findings, const struct finding *finding)
{
    array_each (other, findings)
        if (finding_alike(other, finding) && other->severity == finding->severity)
            return true;
    return false;
}

void gpu_faults_select(const struct findings *current, const struct findings *at_launch,
                       const char *gpus, struct findings *out)
{
    array_each (fault, current) {
        if (!finding_is_fault(fault) || !ends_programs(fault->code) || has_alike(out, fault))
            continue;
        enum gpu_holding holding = gpu_fault_holding(fault, gpus);
        if (has_alike(at_launch, fault) ? holding != GPU_HELD || !makes_unusable(fault->code)
                                        : holding == GPU_NOT_HELD)
            continue;
        struct finding *copy = findings_copy(out, fault);
        if (copy)
            text_replace(&copy->advice, NULL); /* it is for admins */
    }
}

void gpu_faults_judge_launch(const struct findings *current, const char *gpus, struct findings *out)
{
    array_each (fault, current) {
        if (!finding_is_fault(fault) || !gpu_fault_is(fault) || finding_evidence(fault, "uid") ||
            gpu_fault_is_elsewhere(fault, gpus))
            continue;
        bool certain = makes_unusable(fault->code) && gpu_fault_holding(fault, gpus) == GPU_HELD;
        struct finding *finding =
            findings_add(out, CODE_LAUNCH_GPU, certain ? SEVERITY_FAIL : SEVERITY_WARN, BLAME_NODE,
                         "%s (%s)", fault->summary, fault->code);
        auto_free char *subject = text_format("%s %s", fault->code, text_or(fault->subject, ""));
        const struct evidence *index = finding_evidence(fault, "gpu");
        finding_set_subject(finding, subject);
        finding_set_text(finding, "node_fault", fault->code);
        if (index)
            finding_set_number(finding, "gpu", index->number);
        finding_advise(finding, "This is not your program's fault. Leave the node out with "
                                "--exclude, and tell the admins.");
    }
}
