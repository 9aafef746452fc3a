/* Changes the state of nodes in Slurm. */
#pragma once

#include "proto/slurm.h"

/* Applies the request's updates in order, and appends a result for each. */
void update_nodes(const struct slurm_request *request, struct slurm_reply *reply);
