/* Gathers what the GPU binding checks need from /proc, /sys and a reading of the GPUs. */
#pragma once

#include "binding/gpu_binding.h"
#include "binding/members.h"

/* Reads which CPUs are near the GPUs and NICs. `root` is the open folder that holds sys/. */
void gpu_topology_read(int root, const struct gpu_facts *facts, struct gpu_topology *topology);

/* Sets the GPUs of the rank that has this index in `members`, from all of its processes. */
void gpu_rank_find_gpus(struct gpu_rank *rank, const struct gpu_facts *facts,
                        const struct members *members, size_t index);

/* Reads a rank's environment and libraries. That can block, so do it in a child. `proc` is an open
 * /proc, and `framework` says that the rank is PyTorch's. */
void gpu_rank_read_process(struct gpu_rank *rank, int proc, int pid, bool framework);
