/* Which nodes are silent, and which are up to date. */
#pragma once

#include "hub/policy/cluster.h"

/* Records that the node has called. */
void liveness_heard(struct node *node);

/* Updates each node's `silent` and `current`, and asks for a new heartbeat from those that have not
 * confirmed their findings since `confirm_since`. Call it several times a second. */
void liveness_update(int64_t confirm_since);

/* Whether a node that is not silent yet is halfway to it. */
bool liveness_any_late(void);

/* Adds the findings about whole modules, or all nodes, that are silent. */
void liveness_findings(struct findings *out);

/* Frees them. */
void liveness_close(void);
