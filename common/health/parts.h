/* Reads the identity and place of a node's replaceable parts from sysfs and the firmware. */
#pragma once

#include "gpu/facts.h"
#include "proto/hardware.h"

/* Appends the parts. `root` holds sys/. An adapter or a disk may block it, so call it in a child.
 */
void parts_read(int root, const struct gpu_facts *gpus, struct hardware_parts *parts);

/* Appends a sentence for each DIMM for which EDAC has counted errors since boot. */
void parts_read_memory_errors(int root, struct names *errors);
