/* A node's hardware and versions, which the hub compares with those of its peers. */
#pragma once

#include "proto/json.h"

struct check_pass;
struct gpu_facts;

/* Amounts, where less is worse, come before FIRST_VERSION. The rest are versions. */
enum inventory_item {
    INVENTORY_MEMORY,
    INVENTORY_CPUS,
    INVENTORY_GPUS,
    INVENTORY_PORTS,
    INVENTORY_PORT_RATE,
    INVENTORY_ETHERNET_RATE,
    INVENTORY_GPU_POWER_LIMIT,
    INVENTORY_GPU_LINK_WIDTH,
    INVENTORY_KERNEL,
    INVENTORY_MICROCODE,
    INVENTORY_FIRMWARE,
    INVENTORY_ADAPTER_FIRMWARE,
    INVENTORY_GPU_DRIVER,
    INVENTORY_GPU_VBIOS,
    INVENTORY_COUNT
};

#define FIRST_VERSION INVENTORY_KERNEL

/* The items' names in JSON. */
extern const char *const inventory_names[INVENTORY_COUNT];

/* An object with a member for each item that can be read, and "product". The caller owns it. */
json_object *inventory_read(struct check_pass *pass);

/* Adds the items about GPUs, and "gpu_model". An amount is the least of any GPU. */
void inventory_add_gpus(json_object *inventory, const struct gpu_facts *facts);

/* A hash of the versions that are cheap to read: the kernel's, the microcode's and each GPU's
 * driver's. When it changes, the whole inventory is worth reading. */
uint64_t inventory_digest(struct check_pass *pass, const struct gpu_facts *facts);
