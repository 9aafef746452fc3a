/* Maps Slurm's GPU numbers to the driver's indexes.
 *
 * Slurm numbers GPUs by their position in its own list: in the driver's order with AutoDetect, and
 * otherwise in the order of the device files' names. SPANK does not reveal which.
 */
#pragma once

#include "base/ranges.h"
#include "gpu/facts.h"

/* Whether jobs are given this GPU. Beside NVIDIA's, another vendor's is taken for a display. */
bool gpu_is_allocatable(const struct gpu_facts *facts, const struct gpu *gpu);

/* Fills `possible` with the indexes that `numbers` can mean, in each order that includes `own`: the
 * GPUs on which the step's processes have been seen. Returns whether the step holds all of them. */
bool gpu_numbers_resolve(const struct gpu_facts *facts, const struct ranges *numbers,
                         const struct ranges *own, struct ranges *possible);
