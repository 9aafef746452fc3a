/* The wording and the evidence that all findings about one GPU share, whoever made the GPU. */
#pragma once

#include "finding/finding.h"
#include "gpu/facts.h"

/* What a fault takes to repair. Each also does what those before it do. */
enum gpu_repair { GPU_REPAIR_NONE, GPU_REPAIR_RESET, GPU_REPAIR_REBOOT, GPU_REPAIR_REPLACE };

/* Adds a finding that blames the node: "GPU 3 (ADDRESS, UUID) PREDICATE, and needs a reset". Its
 * subject is the address, and its evidence `gpu`, `pci`, `uuid` and `repair`, where known. */
PRINTF(6)
struct finding *gpu_finding_add(struct findings *out, const struct gpu *gpu, const char *code,
                                enum severity severity, enum gpu_repair repair,
                                const char *predicate, ...);

/* Adds gpu.lost for a GPU that the driver cannot reach. */
void gpu_finding_add_lost(struct findings *out, const struct gpu *gpu);

/* Appends ":KIND" to the subject, for a code that one GPU can have twice. */
void gpu_finding_set_kind(struct finding *finding, const char *kind);
