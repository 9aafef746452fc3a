/* The bandwidths that the built-in probe prints, and the nodes and links that are far slower than
 * the rest. */
#pragma once

#include "cli/hunt/node_set.h"
#include "finding/finding.h"

/* The best bandwidth seen for each node and each pair. Start it as {0}. */
struct bandwidths {
    struct bandwidth {
        char nodes[2][MAX_HOST_NAME + 1]; /* nodes[1] is empty for a node's memory */
        double best;                      /* MB a second */
        int samples;
    } * at;
    size_t count;
};

/* Takes the lines "probe NODE - SPEED" and "probe NODE NODE SPEED" from a run's output. */
void bandwidths_read(struct bandwidths *bandwidths, const char *output);

/* Appends node.slow. Only the best of several samples counts, since anything can be slow once. */
void bandwidths_judge(struct bandwidths *bandwidths, struct findings *out);
