/* Who needs whom. A node can go on once `need` of the nodes that it depends on can: all of them for
 * a wait on several things, or 1 for a wait on any. Each call takes time in proportion to the
 * edges. */
#pragma once

#include "base/base.h"

#define NEVER_FREE UINT32_MAX

struct graph {
    struct {
        uint32_t *at; /* each node's need; after solving, 0 if it can go on */
        size_t count;
    } nodes;
    struct {
        struct edge {
            uint32_t from, to; /* `to` depends on `from` */
        } * at;
        size_t count;
    } edges;
    bool failed; /* for want of memory; then every node can go on */
};

uint32_t graph_add_node(struct graph *graph, uint32_t need);
void graph_add_edge(struct graph *graph, uint32_t from, uint32_t to);
void graph_solve(struct graph *graph);

static inline bool graph_is_stuck(const struct graph *graph, size_t node)
{
    return !graph->failed && graph->nodes.at[node];
}

/* After solving: a flag for each node that is in a cycle of stuck nodes, or that such a cycle
 * needs. The caller frees them. */
bool *graph_find_knots(const struct graph *graph);
void graph_free(struct graph *graph);
