/* A wait-for graph with AND and OR waits. It knows nothing of ranks or of MPI.
 *
 * A node can proceed once `need` of the nodes that it depends on can: all of them for a wait on
 * several things, or 1 for a wait on any. Each call takes time in proportion to the edges.
 */
#pragma once

#include "base/base.h"

/* The need of a node that can never proceed. */
#define NEVER_FREE UINT32_MAX

/* Start it as {0}. */
struct graph {
    struct {
        uint32_t *at; /* each node's need; after solving, 0 if it can proceed */
        size_t count;
    } nodes;
    struct {
        struct edge {
            uint32_t from, to; /* `to` depends on `from` */
        } * at;
        size_t count;
    } edges;
};

/* Returns the new node's index. */
uint32_t graph_add_node(struct graph *graph, uint32_t need);

/* Makes `to` depend on `from`. */
void graph_add_edge(struct graph *graph, uint32_t from, uint32_t to);

/* Finds the nodes that can proceed, and sets their needs to 0. */
void graph_solve(struct graph *graph);

/* After solving: whether the node can never proceed. */
static inline bool graph_is_stuck(const struct graph *graph, size_t node)
{
    return graph->nodes.at[node];
}

/* After solving: a flag for each node that is in a cycle of stuck nodes, or that such a cycle
 * needs. The caller frees them. */
bool *graph_find_cycles(const struct graph *graph);

/* Frees the graph's memory, and empties it. */
void graph_free(struct graph *graph);
