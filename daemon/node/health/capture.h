/* Sends the hub what a ticket will need after this node has rebooted or died: its parts, and the
 * kernel's lines around each new fault. Children do the reading. A healthy node reads its parts
 * when the daemon starts, and again only if its GPUs change. */
#pragma once

#include "finding/finding.h"
#include "gpu/facts.h"

/* Starts the module. `gpus` must outlive it. */
void capture_open(const struct gpu_facts *gpus);

/* Ends its children. */
void capture_close(void);

/* Takes the findings of the health event with this number, which has just been queued. */
void capture_notice_health(const struct findings *findings, int64_t number);

/* Reads the parts again if the GPUs' identities have changed. */
void capture_notice_gpus(void);
