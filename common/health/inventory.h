/* What a node is made of and runs, in the terms by which it is compared with its peers. */
#pragma once

#include "proto/json.h"

struct check_pass;

/* Amounts come first, of which less is worse. The rest are versions. */
enum trait {
    TRAIT_MEMORY,
    TRAIT_CPUS,
    TRAIT_GPUS,
    TRAIT_PORTS,
    TRAIT_PORT_RATE,
    TRAIT_ETHERNET_RATE,
    TRAIT_KERNEL,
    TRAIT_MICROCODE,
    TRAIT_FIRMWARE,
    TRAIT_ADAPTER_FIRMWARE,
    TRAIT_COUNT
};

#define FIRST_VERSION TRAIT_KERNEL

extern const char *const trait_names[TRAIT_COUNT];

/* An object with a member for each trait that can be read, and "product". The caller drops it. */
json_object *traits_read(struct check_pass *pass);
