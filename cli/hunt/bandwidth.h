/* The speeds that the built-in probe prints, and the nodes and pairs that are far behind the rest.
 */
#pragma once

#include "cli/hunt/node_set.h"
#include "finding/finding.h"

/* Start it as {0}. */
struct bandwidths {
    struct bandwidth {
        char nodes[2][MAX_HOST_NAME + 1]; /* the second is empty for a node's memory */
        double best;                      /* MB a second */
        int samples;
    } * at;
    size_t count;
};

/* Takes the lines "probe NODE - SPEED" and "probe NODE NODE SPEED" from a run's output. */
void bandwidths_read(struct bandwidths *paces, const char *output);

/* Appends node.slow. Only the best of several samples counts, since anything can be slow once. */
void bandwidths_judge(struct bandwidths *paces, struct findings *out);
