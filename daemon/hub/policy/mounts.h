/* Faults of a network filesystem are judged by mount, across its clients. */
#pragma once

#include "hub/policy/blame.h"

/* The mount that a fault is about, if other nodes may share it; otherwise NULL. */
const char *fault_shared_mount(const struct finding *finding);

/* Fills in blames.site_mounts and blames.unblamed_mounts, with a finding for each site mount. */
void mounts_assess(struct blames *blames, const struct cluster *cluster, int64_t now);
