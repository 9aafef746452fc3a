/* The processes that compute on AMD GPUs, from /sys/class/kfd. These files never block. */
#pragma once

#include "gpu/facts.h"

/* The nodes of KFD's topology that are GPUs, or partitions of one. Start it as {0}. */
struct kfd_nodes {
    struct kfd_node *at;
    size_t count;
    int64_t generation; /* of the topology that was read */
    bool complete;      /* no node was hidden, as a job's device cgroup hides some */
};

/* A number that changes when a process opens or closes /dev/kfd. `root` holds sys/. */
uint64_t kfd_process_stamp(int root);

/* Sets the processes of each GPU, and its `mig` if it is partitioned. `nodes` caches the topology.
 * A GPU that KFD does not show gets an unknown `process_total`. */
void kfd_read_processes(int root, struct kfd_nodes *nodes, struct gpu_facts *facts);

/* Empties the cache. */
void kfd_nodes_free(struct kfd_nodes *nodes);
