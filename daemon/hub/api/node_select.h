/* Reads the nodes that a request names, if the caller may see them. */
#pragma once

#include "hub/http/request.h"
#include "hub/policy/cluster.h"
#include "hub/slurm/view.h"

/* The nodes that a hostlist of nodes and modules names, or all for NULL. Otherwise it has refused
 * the request, or made it wait for Slurm. The caller frees `nodes->at`. */
bool node_select(struct request *request, const char *text, struct indexes *nodes);

/* Refuses the request if Slurm's PrivateData hides "jobs", "nodes" or "events" from the caller. */
bool refuse_if_private(struct request *request, enum private_data subject);
