/* Modules within modules, and when one fails as a whole. */
#pragma once

#include "hub/policy/cluster.h"

/* Adds a module around whole modules and loose nodes, so add the smallest first. Names that are not
 * in the cluster are ignored. -EEXIST if the name is taken, -EINVAL if it would split a module.
 */
int levels_enclose(struct cluster *cluster, const char *name, const char *hostlist);

/* Encloses each leaf switch in what `scontrol show topology` printed. Appends those that do not
 * fit. */
void levels_from_topology(struct cluster *cluster, const char *text, struct names *left_out);

/* The greatest `height` of any module. */
size_t levels_height(const struct cluster *cluster);

/* A member of a module that has the fault in question, or is silent. */
struct failing_node {
    const struct node *node;
    const struct finding *fault;
    int64_t since;
};

/* A list of them. The owner frees `at`. */
struct failing_nodes {
    struct failing_node *at;
    size_t count;
};

/* The time at which two of the module's nodes, and a quarter of them, had failed within `window` of
 * each other; or 0. A module that contains others must meet that even without its worst submodule,
 * which is otherwise the simpler explanation. Sorts `members`, the oldest first. */
int64_t levels_quorum(const struct cluster *cluster, size_t module, struct failing_nodes *members,
                      int64_t window);

/* Whether the nodes outside a module are healthy enough for it to stand out. */
static inline bool levels_rest_is_healthy(size_t others, size_t others_failing)
{
    return others && (others_failing < 2 || others_failing * 4 < others);
}
