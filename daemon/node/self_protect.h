/* Keeps the daemon off the jobs' CPUs, and running when the node is short of memory. */
#pragma once

#include "config/config.h"

/* Applies daemon_cpus and lock_memory. Call it again after a reload. */
void self_protect_apply(const struct config *config);
