/* Follows a node's AMD GPUs from pass to pass: which there are, and each one's latest sample.
 *
 * It covers Instinct accelerators, and discrete Radeons that do not drive the console. A GPU that
 * has been seen is remembered until the node reboots, unless another driver takes it.
 */
#pragma once

#include "gpu/amdgpu.h"
#include "gpu/kfd.h"
#include "health/gpu_leftover.h"

/* Where a GPU stands with its driver. */
enum amd_state {
    AMD_BOUND,   /* amdgpu has it */
    AMD_UNBOUND, /* it is on the bus with no driver */
    AMD_GONE,    /* it has left the bus */
    AMD_HUNG     /* a read of its files has taken `probe_timeout` */
};

/* One GPU's history. */
struct amd_gpu {
    struct gpu identity; /* only its texts are used */
    bool instinct;
    enum amd_state state;
    int64_t instance;          /* of the driver's folder when the identity was read */
    enum amdgpu_access access; /* in the latest sample */
    int64_t access_since;      /* when that last changed */
    int64_t late_since;        /* when a query timed out, or 0 */
    bool in_use;  /* a job or a process had the GPUs at the last answer, or has had them since */
    bool sampled; /* `sample` is set */
    struct amdgpu_sample sample; /* the latest in which it was AMDGPU_ACTIVE */
    uint64_t answers;            /* of its probe, when this pass began */
    struct gpu_leftover leftover;
};

/* Start it as {0}. The GPUs are in PCI order, and `facts` has the same ones in the same order. */
struct amd_tracker {
    struct amd_gpu *at;
    size_t count;
    struct gpu_facts *facts; /* NULL until there is a GPU */

    /* Private. */
    bool bus_scanned;
    struct kfd_nodes kfd_nodes;
    uint64_t process_stamp;
    int64_t processes_due;
};

/* Finds and samples the GPUs, and publishes the facts for check_gpus. The daemon waits at most
 * 50 ms, and gets a slower answer in its next pass. */
void amd_tracker_update(struct amd_tracker *tracker, struct check_pass *pass);

/* Adds the GPUs' addresses and UUIDs to `saved`. */
void amd_tracker_save(const struct amd_tracker *tracker, json_object *saved);

/* Reads what amd_tracker_save wrote in the same boot. */
void amd_tracker_restore(struct amd_tracker *tracker, json_object *saved);

/* Frees what the tracker owns. */
void amd_tracker_free(struct amd_tracker *tracker);
