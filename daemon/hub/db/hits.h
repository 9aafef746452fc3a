/* The jobs that were running on a node when it failed. Like the history, they are kept for ever. */
#pragma once

#include "finding/finding.h"
#include "ipc/step.h"

/* Records that the step's job was hit on this node, once for each run, node and code. `notice` is
 * as in job/node_failure.h. Call it inside a transaction. */
void db_hit_add(const struct step *step, const char *node, const struct finding *notice);
