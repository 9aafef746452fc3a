/* The memory of each NUMA node. */
#pragma once

#include "base/base.h"
#include "procfs/file_cache.h"

struct numa_node {
    int64_t id, bytes;
    bool has_cpus; /* if not, it is a GPU's memory, or HBM, CXL or the like */
};

struct numa_nodes {
    struct numa_node *at;
    size_t count;
};

/* Appends the nodes that can be read, in rising order. The caller frees `nodes->at`. */
void numa_nodes_read(struct file_cache *cache, int root, struct numa_nodes *nodes);
