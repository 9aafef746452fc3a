#include "gpu/numbering.h"

enum order { BY_INDEX, BY_MINOR, ORDERS };

bool gpu_is_allocatable(const struct gpu_facts *facts, const struct gpu *gpu)
{
    array_each (other, facts)
        if (other->vendor == GPU_NVIDIA && gpu->vendor != GPU_NVIDIA)
            return false;
    return gpu->index >= 0 && gpu->index < MAX_GPUS;
}

static int64_t sort_key(const struct gpu *gpu, enum order order)
{
    return order == BY_MINOR && gpu->minor >= 0 ? gpu->minor : gpu->index;
}

static void translate(const struct gpu_facts *facts, const struct ranges *numbers, enum order order,
                      struct ranges *devices)
{
    array_each (gpu, facts) {
        if (!gpu_is_allocatable(facts, gpu))
            continue;
        uint32_t position = 0;
        array_each (other, facts)
            if (gpu_is_allocatable(facts, other))
                position += sort_key(other, order) < sort_key(gpu, order);
        if (ranges_has(numbers, position))
            ranges_add(devices, (uint32_t)gpu->index, (uint32_t)gpu->index);
    }
}

bool gpu_numbers_resolve(const struct gpu_facts *facts, const struct ranges *numbers,
                         const struct ranges *own, struct ranges *possible)
{
    for (enum order order = 0; order < ORDERS; order++) {
        auto_ranges struct ranges devices = {0};
        translate(facts, numbers, order, &devices);
        if (ranges_size(&devices) == ranges_size(numbers) &&
            ranges_overlap(&devices, own) == ranges_size(own))
            ranges_add_all(possible, &devices);
    }
    if (possible->count)
        return ranges_size(possible) == ranges_size(numbers);
    ranges_add(possible, 0, MAX_GPUS - 1);
    return false;
}
