/* Explains the nodes whose tasks have not started. */
#pragma once

#include "job/facts.h"
#include "proto/reply_untold.h"

/* The nodes and ranks that have not checked in. Start it as {0}. */
struct missing_nodes {
    struct names nodes;
    struct ranges ranks;
    int64_t waited;
    int64_t node_count; /* of the whole step */
};

/* Adds the nodes and ranks of a launch.no-check-in. `node` is where it was made, if it names none.
 */
void missing_nodes_add(struct missing_nodes *missing, const struct finding *finding,
                       const char *node);

/* Reads srun's report: absent (ranks), present (nodes) and waited. The step's nodes are `nodelist`,
 * or else the request's, and may be unknown. */
void missing_nodes_from_request(struct missing_nodes *missing, const struct untold_request *asked,
                                const char *nodelist);

/* Frees the lists. */
void missing_nodes_free(struct missing_nodes *missing);

/* Appends launch.no-check-in, and the nodes' own findings. */
void missing_nodes_explain(struct missing_nodes *missing, const struct node_lookup *lookup,
                           struct findings *out);

/* Appends an `info` finding that the nodes started late. */
void missing_nodes_report_late(struct missing_nodes *missing, struct findings *out);

/* Appends what is wrong with the nodes of an allocation, as warnings. */
void allocation_explain(const char *hostlist, const struct node_lookup *lookup,
                        struct findings *out);
