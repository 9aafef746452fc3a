/* Reads NVIDIA's GPUs through NVML. Any call can block for ever, so only the helper process
 * (helper.h) uses this. It changes no setting of a GPU. */
#pragma once

#include <stdatomic.h>

#include "gpu/facts.h"

/* The call that is being made, for another process to watch. */
struct nvml_progress {
    _Atomic int64_t since; /* on the steady clock; 0 between calls */
    struct gpu_call call;  /* valid while `since` stays the same */
};

/* Loads and initializes NVML if that is needed, and replaces the facts. Without `module_loaded`
 * it only looks for the library, since NVML would load the kernel module. */
void nvml_read(struct nvml_progress *progress, bool module_loaded, struct gpu_facts *facts);

/* Closes the GPUs, so that they can be reset. The next nvml_read opens them again. */
void nvml_detach(void);
