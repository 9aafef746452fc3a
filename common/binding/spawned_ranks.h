/* Finds the ranks that torch.multiprocessing.spawn started. They get their rank as an argument,
 * which /proc does not show, so they are numbered in the order in which they started: that is the
 * index that spawn passes to them. */
#pragma once

#include "binding/framework_ranks.h"

/* Appends the children of `parent`, if they are a process group: they have loaded PyTorch, and are
 * connected to one another. `env` is the parent's, or NULL. It leaves `start_time` and `task` 0. */
void spawned_ranks_find(int proc, const struct process_tree *tree, int parent,
                        const struct rank_env *env, struct framework_ranks *out);
