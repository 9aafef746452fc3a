/* The readings of a GPU, under the same names for every vendor. */
#pragma once

#include "gpu/facts.h"
#include "health/check.h"

/* The reasons for reduced clocks with which the hardware protects itself. */
#define GPU_HARDWARE_SLOWDOWN                                                                      \
    (GPU_CLOCK_HW_SLOWDOWN | GPU_CLOCK_HW_THERMAL | GPU_CLOCK_HW_POWER_BRAKE)

/* Adds each reading that the GPU gives, for the device "gpuN". */
void gpu_measure(struct check_result *result, const struct gpu *gpu);

/* Records the value of one of a GPU's counters, and returns its growth within the last hour. */
int64_t gpu_measure_growth(struct check_pass *pass, const struct gpu *gpu, const char *counter,
                           int64_t value);
