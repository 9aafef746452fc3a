/* The files of one PCI device that amdgpu drives. `device` is its open folder in sysfs. */
#pragma once

#include "gpu/facts.h"

/* Whether a GPU can be asked. */
enum amdgpu_access {
    AMDGPU_ACTIVE,
    AMDGPU_SUSPENDED, /* runtime power management has it off, and a read could wake it */
    AMDGPU_RESETTING, /* the driver refuses queries */
    AMDGPU_NO_ANSWER  /* its PCI configuration reads as all ones */
};

/* Error counts since the driver was loaded. They outlast a GPU reset. */
struct amdgpu_errors {
    int64_t uncorrected, corrected, deferred;
};

/* The readings that change. A number that is not known is GPU_UNKNOWN. */
struct amdgpu_sample {
    enum amdgpu_access access;
    char failed_block[24]; /* a RAS block with uncorrected errors, such as "umc" */
    struct amdgpu_errors ecc, xgmi;
    int64_t retired_pages, pending_pages, failed_pages;
    int64_t pcie_width, pcie_max_width, pcie_max_generation, pcie_replays;
    int64_t utilization_percent, memory_used_bytes, memory_total_bytes;
    int64_t temperature_celsius, clock_mhz, memory_clock_mhz;
    int64_t power_milliwatts, power_limit_milliwatts, default_power_limit_milliwatts;
};

/* Whether it is an Instinct accelerator, which has no use but computing. It needs no driver. */
bool amdgpu_is_instinct(int device);

/* Whether a device that amdgpu has bound is a discrete GPU that does not drive the console. */
bool amdgpu_is_spare_radeon(int device);

/* Fills in the GPU's texts, where they can be read. The driver serves them from memory. */
void amdgpu_read_identity(int root, int device, struct gpu *gpu);

/* Takes a sample. It queries the hardware and can block for ever, so call it in a probe. */
void amdgpu_read_sample(int device, struct amdgpu_sample *sample);
