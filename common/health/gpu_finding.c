/* Words the findings about one GPU. */
#include "health/gpu_finding.h"

#include "base/text.h"

static const struct {
    const char *name, *clause;
} repairs[] = {[GPU_REPAIR_NONE] = {NULL, ""},
               [GPU_REPAIR_RESET] = {"reset", ", and needs a reset"},
               [GPU_REPAIR_REBOOT] = {"reboot", ", and needs a node reboot"},
               [GPU_REPAIR_REPLACE] = {"replace", ", and needs replacement"}};

struct finding *gpu_finding_add(struct findings *out, const struct gpu *gpu, const char *code,
                                enum severity severity, enum gpu_repair repair,
                                const char *predicate, ...)
{
    char what[200];
    va_list arguments;
    va_start(arguments, predicate);
    text_set_formatted(what, predicate, arguments);
    va_end(arguments);
    struct gpu_label label = gpu_label(gpu);
    struct finding *finding = findings_add(out, code, severity, BLAME_NODE, "%s %s%s", label.text,
                                           what, repairs[repair].clause);
    finding_set_subject(finding, text_or(gpu->pci, label.text));
    if (gpu->index >= 0)
        finding_set_number(finding, "gpu", gpu->index);
    if (*gpu->pci)
        finding_set_text(finding, "pci", gpu->pci);
    if (*gpu->uuid)
        finding_set_text(finding, "uuid", gpu->uuid);
    if (repairs[repair].name)
        finding_set_text(finding, "repair", repairs[repair].name);
    return finding;
}

void gpu_finding_add_lost(struct findings *out, const struct gpu *gpu)
{
    struct finding *finding =
        gpu_finding_add(out, gpu, CODE_GPU_LOST, SEVERITY_FAIL, GPU_REPAIR_REBOOT, "%s",
                        gpu->state == GPU_LOST       ? "has fallen off the bus"
                        : gpu->state == GPU_UNLISTED ? "is on the bus but unknown to the driver"
                                                     : "cannot be opened by the driver");
    finding_advise(finding, "If a reboot does not bring it back, power-cycle the node.");
    finding_advise(finding, "If it is lost again, reseat or replace it.");
    if (*gpu->error)
        finding_set_text(finding, "error", gpu->error);
}

void gpu_finding_set_kind(struct finding *finding, const char *kind)
{
    auto_free char *subject = finding ? text_format("%s:%s", finding->subject, kind) : NULL;
    finding_set_subject(finding, subject);
}
