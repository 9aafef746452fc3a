/* Checks which GPU each of one node's ranks uses. GPUs have the numbers that the vendor's tool
 * shows outside any job. */
#pragma once

#include "binding/binding.h"
#include "binding/gpu_use.h"

/* One rank's GPUs. */
struct gpu_rank {
    uint32_t rank;
    struct ranges cpus;
    struct ranges gpus; /* without those on which it has only a small second context */
    int gpu;            /* the one with most of its memory; valid if `gpus` has any */
    int64_t memory;     /* on that one; 0 if unknown */
    bool mps;           /* it is a client of an MPS server */

    /* From its environment and its libraries. */
    char *visible;        /* CUDA_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES, or NULL */
    int64_t task_gpus;    /* how many Slurm has bound its task to; 0 if unknown */
    char *nics;           /* UCX_NET_DEVICES or NCCL_IB_HCA, or NULL */
    bool needs_peer_gpus; /* it has loaded a library that copies between ranks' GPUs */
};

/* An active InfiniBand or RoCE adapter. */
struct nic {
    char name[64];
    char kind[96];      /* its link layer and rate */
    struct ranges cpus; /* those near it; empty if unknown */
};

/* Which CPUs are near each device. */
struct gpu_topology {
    struct ranges cpus[MAX_GPUS]; /* by index; empty if unknown */
    struct {
        struct nic *at;
        size_t count;
    } nics;
};

/* One world's ranks on one node. It owns the ranks and the sets. */
struct gpu_placement {
    struct gpu_use use;      /* by its step, and by other steps that have the same GPUs */
    struct ranges busy;      /* the GPUs on which the step has computed lately */
    struct ranges allocated; /* the CPUs that its ranks could have been given */
    enum launcher launcher;
    bool framework; /* its ranks are PyTorch's */
    bool several_nodes;
    struct gpu_rank *at;
    size_t count;
};

/* Sets a rank's GPUs from the memory that it has on each, by index: -1 where it has no context. */
void gpu_rank_set_gpus(struct gpu_rank *rank, const int64_t memory[MAX_GPUS]);

/* Appends binding.gpu-shared, binding.gpu-far and binding.gpu-hidden where they apply. */
void gpu_binding_judge(const struct gpu_topology *topology, const struct gpu_placement *placement,
                       struct findings *out);

/* Frees the ranks and the sets. */
void gpu_placement_free(struct gpu_placement *placement);
