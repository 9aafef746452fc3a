/* Reads CPUs, DIMMs and PCI slots from the firmware's SMBIOS table (DMTF DSP0134). */
#pragma once

#include "base/buf.h"
#include "proto/hardware.h"

/* Appends the CPUs and DIMMs that are installed. It stops where the table is damaged. */
void smbios_add_parts(const struct buf *table, struct hardware_parts *parts);

/* The name of the slot that the table gives for a PCI address, or NULL. It points into the table.
 */
const char *smbios_slot(const struct buf *table, const char *address);
