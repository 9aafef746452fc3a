#include "hub/api/anonymize.h"

#include "base/text.h"
#include "klog/scrub.h"

#define LOGGED "the kernel logged \""

/* The codes whose summaries are made only of numbers and the names of devices. A code is left out
 * until someone has checked that; so are those that give a mount's path or a script's output. */
/* clang-format off */
static const char *const plain_codes[] = {
    CODE_MEMORY_LOW, CODE_MEMORY_MISSING, CODE_MEMORY_FRAGMENTED, CODE_MEMORY_HUGEPAGES,
    CODE_MEMORY_PRESSURE, CODE_MEMORY_OVERCOMMIT, CODE_MEMORY_LEAK, CODE_MEMORY_ECC,
    CODE_BIGPHYS_LOW, CODE_BIGPHYS_FRAGMENTED,
    CODE_FABRIC_LINK, CODE_FABRIC_ERRORS, CODE_FABRIC_CARRIER, CODE_FABRIC_CONTEXTS,
    CODE_GPU_LOST, CODE_GPU_DRIVER, CODE_GPU_UNRESPONSIVE, CODE_GPU_NEEDS_RESET, CODE_GPU_ECC,
    CODE_GPU_REMAP, CODE_GPU_SLOWDOWN, CODE_GPU_NVLINK, CODE_GPU_PCIE, CODE_GPU_FABRIC,
    CODE_HARDWARE_LINK, CODE_HARDWARE_LINK_RATE, CODE_HARDWARE_CPUS, CODE_HARDWARE_GPUS,
    CODE_HARDWARE_MEMORY, CODE_HARDWARE_SWAP, CODE_HARDWARE_FREE_MEMORY, CODE_HARDWARE_LOAD,
    CODE_MODULE_FAILING, CODE_NODE_SILENT};
/* clang-format on */

static bool is_plain(const struct finding *finding)
{
    for (size_t i = 0; i < COUNT(plain_codes); i++)
        if (text_equal(finding->code, plain_codes[i]))
            return !finding_evidence(finding, "uid");
    return false;
}

/* The scrubbed line that a finding quotes, or NULL. */
static char *logged_line(const struct finding *finding)
{
    const char *quoted = text_after(finding->summary, LOGGED);
    if (!quoted || !*quoted || !finding_evidence(finding, "log_lines"))
        return NULL;
    auto_free char *line = text_copy_prefix(quoted, strlen(quoted) - 1);
    return log_scrub(line);
}

struct finding *finding_anonymize(const struct finding *finding, struct findings *out)
{
    auto_free char *line = logged_line(finding);
    struct finding *copy =
        findings_add(out, finding->code, finding->severity, finding->blame, "%s",
                     is_plain(finding) ? finding->summary : code_find(finding->code)->meaning);
    if (line)
        finding_summarize(copy, LOGGED "%s\"", line);
    return copy;
}
