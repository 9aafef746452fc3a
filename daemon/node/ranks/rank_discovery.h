/* Keeps the rank table's framework ranks up to date; see binding/framework_ranks.h.
 *
 * The event loop only looks for Python processes that are not known ranks, in files that cannot
 * block. A worker reads their variables. A step without Python never needs one, and nor does one
 * whose ranks are all known.
 */
#pragma once

#include "node/steps/step_table.h"
#include "proto/command.h"

/* Makes the timer. */
void rank_discovery_open(void);

/* Stops the worker, and drops the commands that wait for it. */
void rank_discovery_close(void);

/* Starts to look for the ranks of a step that has launched. */
void rank_discovery_add_step(struct live_step *step);

/* Frees the step's state. */
void rank_discovery_close_step(struct live_step *step);

/* Calls `handle` with the command once the ranks of its steps are up to date, or after a short
 * timeout. It calls at once if there is nothing new. */
void rank_discovery_before(const struct node_command *command,
                           void (*handle)(const struct node_command *command));
