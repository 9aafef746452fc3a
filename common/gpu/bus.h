/* NVIDIA's GPUs as sysfs shows them, which needs no answer from their driver. */
#pragma once

#include "gpu/facts.h"

/* A display or 3D controller of NVIDIA's. */
struct bus_gpu {
    char pci[16];
    enum { BUS_UNBOUND, BUS_NVIDIA, BUS_OTHER_DRIVER } binding;
    bool display; /* it has a display output, so it may be there only for a console */
};

/* Start it as {0}. */
struct gpu_bus {
    bool scanned, module_loaded;
    uint64_t bound; /* a hash of the devices that the driver has */
    size_t count;
    struct bus_gpu at[MAX_GPUS]; /* in the order of their addresses */
};

/* Scans the bus the first time, when the driver's devices have changed, or if `rescan`. Otherwise
 * it costs a node without the driver one system call. True if it has scanned. */
bool gpu_bus_refresh(struct gpu_bus *bus, int root, bool rescan);

/* How many of the GPUs no other driver has bound. */
int64_t gpu_bus_count(const struct gpu_bus *bus);

/* Sets the facts' counts of the GPUs on the bus. */
void gpu_bus_describe(const struct gpu_bus *bus, struct gpu_facts *facts);

/* Completes a reading from the bus and from the reading before: names the GPUs that the driver
 * could not, and adds those that it leaves out. */
void gpu_bus_complete(const struct gpu_bus *bus, const struct gpu_facts *before,
                      struct gpu_facts *facts);
