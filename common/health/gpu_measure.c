/* Turns a GPU's facts into readings. */
#include "health/gpu_measure.h"

#include <stdio.h>

static int64_t watts(int64_t milliwatts)
{
    return milliwatts < 0 ? GPU_UNKNOWN : (milliwatts + 500) / 1000;
}

/* The sum of those that are known. */
static int64_t sum(int64_t a, int64_t b)
{
    return a < 0 || b < 0 ? max64(a, b) : min64(a, INT64_MAX - b) + b;
}

void gpu_measure(struct check_result *result, const struct gpu *gpu)
{
    if (gpu->state != GPU_PRESENT || gpu->index < 0)
        return;
    const struct {
        const char *name;
        int64_t value;
    } readings[] = {
        {"gpu_temperature_celsius", gpu->temperature_celsius},
        {"gpu_power_watts", watts(gpu->power_milliwatts)},
        {"gpu_power_limit_watts", watts(gpu->power_limit_milliwatts)},
        {"gpu_clock_mhz", gpu->clock_mhz},
        {"gpu_memory_clock_mhz", gpu->memory_clock_mhz},
        {"gpu_utilization_percent", gpu->utilization_percent},
        {"gpu_memory_used_bytes", gpu->memory_used_bytes},
        {"gpu_memory_total_bytes", gpu->memory_total_bytes},
        {"gpu_ecc_corrected", gpu->ecc_corrected},
        {"gpu_ecc_uncorrected", gpu->ecc_uncorrected},
        {"gpu_remapped_rows", sum(gpu->remapped_corrected, gpu->remapped_uncorrected)},
        {"gpu_retired_pages", gpu->retired_pages},
        {"gpu_pcie_width", gpu->pcie_width},
        {"gpu_pcie_replays", gpu->pcie_replays},
        {"gpu_nvlinks_up",
         gpu->links_up < 0 ? GPU_UNKNOWN : __builtin_popcountll((uint64_t)gpu->links_up)},
        {"gpu_nvlink_errors",
         sum(gpu->link_crc_errors, sum(gpu->link_replays, gpu->link_recoveries))},
        {"gpu_slowdown",
         gpu->clock_reasons < 0 ? GPU_UNKNOWN : (gpu->clock_reasons & GPU_HARDWARE_SLOWDOWN) != 0},
    };
    char device[24];
    snprintf(device, sizeof device, "gpu%lld", (long long)gpu->index);
    for (size_t i = 0; i < COUNT(readings); i++)
        if (readings[i].value >= 0)
            check_measure(result, readings[i].name, device, readings[i].value);
}

int64_t gpu_measure_growth(struct check_pass *pass, const struct gpu *gpu, const char *counter,
                           int64_t value)
{
    char name[GAUGE_NAME_SIZE];
    snprintf(name, sizeof name, "%s %s", gpu->pci, counter);
    return meter_read(check_gauges(pass), name, value, pass->now);
}
