#include "hang/graph.h"

uint32_t graph_add_node(struct graph *graph, uint32_t need)
{
    uint32_t *node = array_push(&graph->nodes);
    graph->failed |= !node;
    if (node)
        *node = need;
    return node ? (uint32_t)graph->nodes.count - 1 : 0;
}

void graph_add_edge(struct graph *graph, uint32_t from, uint32_t to)
{
    struct edge *edge = array_push(&graph->edges);
    graph->failed |= !edge;
    if (edge)
        *edge = (struct edge){from, to};
}

/* Each node whose count is 0 takes one off the counts of those that its edges lead to, and so on.
 */
static bool drain(const struct graph *graph, uint32_t *counts, bool backwards)
{
    size_t nodes = graph->nodes.count, queued = 0;
    auto_free uint32_t *starts = calloc(nodes + 2, sizeof *starts),
                       *queue = calloc(nodes + 1, sizeof *queue);
    auto_free uint32_t *ends = calloc(graph->edges.count + 1, sizeof *ends);
    if (!starts || !queue || !ends)
        return false;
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
    return true;
}

void graph_solve(struct graph *graph)
{
    graph->failed = graph->failed || !drain(graph, graph->nodes.at, false);
}

/* Peels off, again and again, the nodes that no stuck node needs. */
bool *graph_find_knots(const struct graph *graph)
{
    bool *knots = calloc(graph->nodes.count + 1, sizeof *knots);
    auto_free uint32_t *dependents = calloc(graph->nodes.count + 1, sizeof *dependents);
    if (!knots || !dependents || graph->failed)
        return knots;
    array_each (edge, &graph->edges)
        dependents[edge->from] += graph_is_stuck(graph, edge->from);
    bool drained = drain(graph, dependents, true);
    for (size_t i = 0; drained && i < graph->nodes.count; i++)
        knots[i] = dependents[i] > 0;
    return knots;
}

void graph_free(struct graph *graph)
{
    free(graph->nodes.at);
    free(graph->edges.at);
    *graph = (struct graph){0};
}
