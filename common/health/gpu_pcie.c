/* Judges a GPU's PCIe link. */
#include "health/gpu_pcie.h"

#include "health/gpu_measure.h"
#include "procfs/sysfs.h"

/* For an hour, at about the rates that DCGM allows on 16 lanes of generations 4 and 5. */
#define MAX_REPLAYS 1000
#define MAX_REPLAYS_FROM_GEN5 2000

/* The most lanes that both the GPU and its slot have. The slot's port is the device's parent. */
static int64_t expected_width(int root, const struct gpu *gpu)
{
    int64_t slot = gpu->pcie_width < gpu->pcie_max_width
                       ? sysfs_number(root, "sys/bus/pci/devices/%s/../max_link_width", gpu->pci)
                       : -1;
    return slot > 0 ? min64(slot, gpu->pcie_max_width) : gpu->pcie_max_width;
}

/* The link's generation is no evidence, since it drops when the GPU idles. */
void gpu_pcie_judge(struct check_pass *pass, const struct gpu *gpu, struct findings *out)
{
    int64_t replays = gpu_measure_growth(pass, gpu, "pcie replays", gpu->pcie_replays);
    int64_t expected = expected_width(pass->root, gpu);
    if (gpu->pcie_width > 0 && gpu->pcie_width < expected) {
        struct finding *finding = gpu_finding_add(
            out, gpu, CODE_GPU_PCIE, SEVERITY_WARN, GPU_REPAIR_REBOOT,
            "has a PCIe link of x%lld, not x%lld", (long long)gpu->pcie_width, (long long)expected);
        finding_advise(finding,
                       "If a reboot does not widen the link, reseat the GPU and its riser.");
        gpu_finding_set_kind(finding, "width");
        finding_set_number(finding, "width", gpu->pcie_width);
        finding_set_number(finding, "max_width", expected);
    }
    if (replays > (gpu->pcie_max_generation >= 5 ? MAX_REPLAYS_FROM_GEN5 : MAX_REPLAYS)) {
        struct finding *finding =
            gpu_finding_add(out, gpu, CODE_GPU_PCIE, SEVERITY_WARN, GPU_REPAIR_NONE,
                            "has had %lld PCIe replays within an hour", (long long)replays);
        finding_advise(finding, "The link's signal is poor. Reseat the GPU and its riser.");
        gpu_finding_set_kind(finding, "replays");
        finding_set_number(finding, "replays", replays);
    }
}
