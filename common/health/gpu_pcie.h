/* Judges a GPU's PCIe link. Its faults slow a job and do not break it, so they only warn. */
#pragma once

#include "health/check.h"
#include "health/gpu_finding.h"

/* Adds gpu.pcie for a link that has lost lanes, and for one that replays often. */
void gpu_pcie_judge(struct check_pass *pass, const struct gpu *gpu, struct findings *out);
