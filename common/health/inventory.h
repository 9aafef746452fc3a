/* A node's hardware and versions, which the hub compares with those of its peers. */
#pragma once

#include "proto/json.h"

struct check_pass;

/* Amounts, where less is worse, come before FIRST_VERSION. The rest are versions. */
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

/* The items' names in JSON. */
extern const char *const inventory_names[INVENTORY_COUNT];

/* An object with a member for each item that can be read, and "product". The caller owns it. */
json_object *inventory_read(struct check_pass *pass);
