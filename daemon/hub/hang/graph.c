/* Solves a wait-for graph by reduction. */
#include "hub/hang/graph.h"

uint32_t graph_add_node(struct graph *graph, uint32_t need)
{
    *array_push(&graph->nodes) = need;
    return (uint32_t)graph->nodes.count - 1;
}

void graph_add_edge(struct graph *graph, uint32_t from, uint32_t to)
{
    *array_push(&graph->edges) = (struct edge){from, to};
}

/* Kahn's algorithm: each node whose count is 0 decrements the counts of the nodes that its edges
 * lead to. The edges are first sorted by their start, into `starts` and `ends`. */
static void reduce(const struct graph *graph, uint32_t *counts, bool backwards)
{
    size_t nodes = graph->nodes.count, queued = 0;
    auto_free uint32_t *starts = xcalloc(nodes + 2, sizeof *starts);
    auto_free uint32_t *ends = xcalloc(graph->edges.count, sizeof *ends);
    auto_free uint32_t *queue = xcalloc(nodes, sizeof *queue);
    array_each (edge, &graph->edges)
        starts[(backwards ? edge->to : edge->from) + 2]++;
    for (size_t i = 2; i < nodes + 2; i++)
        starts[i] += starts[i - 1];
    array_each (edge, &graph->edges)
        ends[starts[(backwards ? edge->to : edge->from) + 1]++] = backwards ? edge->from : edge->to;
    for (uint32_t node = 0; node < nodes; node++)
        if (!counts[node])
            queue[queued++] = node;
    for (size_t next = 0; next < queued; next++)
        for (uint32_t i = starts[queue[next]]; i < starts[queue[next] + 1]; i++)
            if (counts[ends[i]] && counts[ends[i]] != NEVER_FREE && !--counts[ends[i]])
                queue[queued++] = ends[i];
}

void graph_solve(struct graph *graph)
{
    reduce(graph, graph->nodes.at, false);
}

/* Repeatedly removes the nodes that no stuck node needs. */
bool *graph_find_cycles(const struct graph *graph)
{
    bool *in_cycle = xcalloc(graph->nodes.count, sizeof *in_cycle);
    auto_free uint32_t *dependents = xcalloc(graph->nodes.count, sizeof *dependents);
    array_each (edge, &graph->edges)
        dependents[edge->from] += graph_is_stuck(graph, edge->from);
    reduce(graph, dependents, true);
    for (size_t i = 0; i < graph->nodes.count; i++)
        in_cycle[i] = dependents[i] > 0;
    return in_cycle;
}

void graph_free(struct graph *graph)
{
    free(graph->nodes.at);
    free(graph->edges.at);
    *graph = (struct graph){0};
}
