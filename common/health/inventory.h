/* What a node is made of and runs, in the terms by which it is compared with its peers. */
#pragma once

#include "proto/json.h"

struct check_pass;

/* Amounts come first, of which less is worse. The rest are versions. */
enum inventory_item {
    INVENTORY_MEMORY,
    INVENTORY_CPUS,
    INVENTORY_GPUS,
    INVENTORY_PORTS,
    INVENTORY_PORT_RATE,
    INVENTORY_ETHERNET_RATE,
    INVENTORY_KERNEL,
    INVENTORY_MICROCODE,
    INVENTORY_FIRMWARE,
    INVENTORY_ADAPTER_FIRMWARE,
    INVENTORY_COUNT
};

#define FIRST_VERSION INVENTORY_KERNEL

extern const char *const inventory_names[INVENTORY_COUNT];

/* An object with a member for each trait that can be read, and "product". The caller drops it. */
json_object *inventory_read(struct check_pass *pass);
