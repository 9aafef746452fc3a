/* Do the GPUs' drivers answer? What their answers say of each GPU is for the gpu check, which also
 * reads AMD's GPUs, and so must come first. */
#include "health/check.h"

#include "gpu/helper.h"
#include "health/amd_rules.h"

static void report_overdue(const struct check_pass *pass, const struct gpu_facts *facts,
                           struct check_result *result)
{
    const struct gpu_call *call = &facts->overdue;
    struct gpu gpu = {.index = call->index};
    text_set(gpu.pci, call->pci);
    text_set(gpu.uuid, call->uuid);
    array_each (known, facts)
        if (known->vendor == GPU_NVIDIA && known->index == call->index && !*gpu.pci)
            gpu = *known;
    bool one = call->index >= 0;
    struct finding *finding =
        findings_add(&result->findings, CODE_GPU_UNRESPONSIVE, SEVERITY_FAIL, BLAME_NODE,
                     "the NVIDIA driver hangs%s%s: %s has not returned after %s", one ? " on " : "",
                     one ? gpu_label(&gpu).text : "", call->function,
                     text_duration(pass->now - call->since).text);
    finding_advise(finding, "Reboot the node: a reset needs a driver that answers. The kernel log "
                            "may have an Xid line with the cause.");
    finding_advise(finding, "Do not kill %s (pid %d), which waits in that call.", GPU_HELPER_NAME,
                   call->helper);
    finding_set_text(finding, "call", call->function);
    finding_set_text(finding, "repair", "reboot");
    if (one) {
        finding_set_subject(finding, gpu.pci);
        finding_set_number(finding, "gpu", gpu.index);
        finding_set_text(finding, "pci", gpu.pci);
        finding_set_text(finding, "uuid", gpu.uuid);
    }
    check_describe(result, "%s has not returned", call->function);
}

static void run(struct check_pass *pass, struct check_result *result)
{
    const struct gpu_facts *facts = check_gpus(pass);
    switch (facts->driver) {
    case GPU_DRIVER_UNUSED:
        check_skip(result, "no GPU");
        break;
    case GPU_DRIVER_STARTING:
        check_describe(result, "the NVIDIA driver has not answered yet");
        result->incomplete = pass->state != NULL;
        result->status = pass->state ? CHECK_OK : CHECK_UNKNOWN;
        break;
    case GPU_DRIVER_UNRESPONSIVE:
        result->instant = true; /* the timeout has confirmed it */
        report_overdue(pass, facts, result);
        break;
    case GPU_DRIVER_OK:
        check_describe(result, "the NVIDIA driver answers");
        break;
    default:
        check_skip(result, facts->driver_error);
    }
    amd_judge_driver(pass, result);
}

const struct check gpu_driver_check = {
    .name = "gpu-driver",
    .codes = CHECK_CODES(CODE_GPU_UNRESPONSIVE),
    .run = run,
};
