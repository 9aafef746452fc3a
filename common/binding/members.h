/* Decides which rank each process of a node belongs to. A process belongs to at most one. */
#pragma once

#include "binding/process_tree.h"

/* A process, and the index of its rank in the placement. */
struct member {
    struct tree_process process;
    size_t rank;
};

/* A list of members. The caller frees `at`. */
struct members {
    struct member *at;
    size_t count;
};

/* Lists each rank's process and its descendants, parents first. A descendant that is itself a rank
 * takes its own descendants with it. With `orphans`, reparented processes are matched to ranks by
 * their environment, session or cgroup; that can block, so do it in a child. `proc` is an open
 * /proc. */
void members_find(int proc, const struct process_tree *tree, const struct placement *placement,
                  bool orphans, struct members *out);
