#include "gpu/bus.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/io.h"
#include "base/text.h"

static bool read_attribute(DIR *devices, const char *device, const char *name, char value[16])
{
    char path[64];
    snprintf(path, sizeof path, "%.15s/%s", device, name);
    return file_read_line(dirfd(devices), path, value, 16) == 0;
}

static bool has_link(DIR *devices, const char *device, const char *name, char target[256])
{
    char path[64];
    snprintf(path, sizeof path, "%.15s/%s", device, name);
    ssize_t length = readlinkat(dirfd(devices), path, target, 255);
    target[max64(length, 0)] = '\0';
    return length > 0;
}

static int by_address(const void *a, const void *b)
{
    return strcmp(((const struct bus_gpu *)a)->pci, ((const struct bus_gpu *)b)->pci);
}

static void scan(struct gpu_bus *bus, int root)
{
    bus->count = 0;
    auto_closedir DIR *devices = dir_open(root, "sys/bus/pci/devices");
    for (struct dirent *entry; devices && bus->count < MAX_GPUS && (entry = dir_next(devices));) {
        char value[16], target[256];
        const char *name = entry->d_name;
        if (!read_attribute(devices, name, "vendor", value) || !text_equal(value, "0x10de") ||
            !read_attribute(devices, name, "class", value) || !text_after(value, "0x03") ||
            has_link(devices, name, "physfn", target)) /* a virtual function */
            continue;
        struct bus_gpu *gpu = &bus->at[bus->count++];
        text_set(gpu->pci, name);
        gpu->display = !text_after(value, "0x0302");
        gpu->binding = !has_link(devices, name, "driver", target)    ? BUS_UNBOUND
                       : text_equal(text_basename(target), "nvidia") ? BUS_NVIDIA
                                                                     : BUS_OTHER_DRIVER;
    }
    qsort(bus->at, bus->count, sizeof *bus->at, by_address);
}

bool gpu_bus_refresh(struct gpu_bus *bus, int root, bool rescan)
{
    auto_closedir DIR *driver = dir_open(root, "sys/bus/pci/drivers/nvidia");
    if (!driver && errno != ENOENT)
        return false;
    uint64_t bound = driver != NULL;
    for (struct dirent *entry; driver && (entry = dir_next(driver));)
        bound += text_hash(TEXT_HASH_START, entry->d_name, strlen(entry->d_name));
    if (bus->scanned && bound == bus->bound && !rescan)
        return false;
    bus->scanned = true;
    bus->module_loaded = driver != NULL;
    bus->bound = bound;
    scan(bus, root);
    return true;
}

int64_t gpu_bus_count(const struct gpu_bus *bus)
{
    int64_t count = 0;
    array_each (gpu, bus)
        count += gpu->binding != BUS_OTHER_DRIVER;
    return count;
}

void gpu_bus_describe(const struct gpu_bus *bus, struct gpu_facts *facts)
{
    facts->on_bus = gpu_bus_count(bus);
    facts->display_on_bus = 0;
    array_each (gpu, bus)
        facts->display_on_bus += gpu->binding != BUS_OTHER_DRIVER && gpu->display;
}

static bool is_on_bus(const struct gpu_bus *bus, const char *pci)
{
    array_each (gpu, bus)
        if (text_equal(gpu->pci, pci))
            return true;
    return false;
}

/* The first GPU that the driver lists without an address, or NULL. */
static struct gpu *find_unnamed(struct gpu_facts *facts)
{
    array_each (gpu, facts)
        if (!*gpu->pci)
            return gpu;
    return NULL;
}

/* Gives a GPU the address, and what else it lacks of the identity that was read there before. */
static void identify(struct gpu *gpu, const char *pci, const struct gpu_facts *before)
{
    const struct gpu *earlier = gpu_facts_find(before, pci);
    if (!*gpu->pci)
        text_set(gpu->pci, pci);
    if (!earlier || *gpu->uuid)
        return;
    text_set(gpu->uuid, earlier->uuid);
    text_set(gpu->name, earlier->name);
    text_set(gpu->serial, earlier->serial);
    text_set(gpu->vbios, earlier->vbios);
    gpu->minor = earlier->minor;
    if (gpu->index < 0)
        gpu->index = earlier->index;
}

static void add_missing(struct gpu_facts *facts, const char *pci, enum gpu_state state,
                        const struct gpu_facts *before)
{
    struct gpu *gpu = gpu_facts_add(facts, GPU_NVIDIA);
    if (!gpu)
        return;
    gpu->state = state;
    text_set(gpu->error, state == GPU_LOST ? "it has left the PCI bus" : "");
    identify(gpu, pci, before);
}

void gpu_bus_complete(const struct gpu_bus *bus, const struct gpu_facts *before,
                      struct gpu_facts *facts)
{
    gpu_bus_describe(bus, facts);
    array_each (gpu, facts)
        identify(gpu, gpu->pci, before);
    if (facts->confined || (facts->driver != GPU_DRIVER_OK && facts->on_bus))
        return;
    /* NVML numbers the GPUs in the order of their addresses. */
    int64_t excluded = facts->excluded;
    array_each (device, bus) {
        bool known = gpu_facts_find(before, device->pci);
        if (device->binding == BUS_OTHER_DRIVER || gpu_facts_find(facts, device->pci) ||
            (device->binding == BUS_UNBOUND && device->display && !known))
            continue;
        struct gpu *unnamed = find_unnamed(facts);
        if (unnamed)
            identify(unnamed, device->pci, before);
        else if (known || excluded-- <= 0)
            add_missing(facts, device->pci, GPU_UNLISTED, before);
    }
    for (size_t i = 0; bus->module_loaded && i < before->count; i++) {
        const struct gpu *earlier = &before->at[i];
        if (earlier->vendor != GPU_NVIDIA || !*earlier->pci || is_on_bus(bus, earlier->pci) ||
            gpu_facts_find(facts, earlier->pci))
            continue;
        struct gpu *unnamed = find_unnamed(facts);
        if (unnamed)
            identify(unnamed, earlier->pci, before);
        else
            add_missing(facts, earlier->pci, GPU_LOST, before);
    }
}
