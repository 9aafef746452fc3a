/* A step's life on this node: passes each message of its slurmstepd to the modules that need it. */
#pragma once

#include "node/steps/step_table.h"

/* Adds a step to the table, from its MESSAGE_STEP_OPEN. NULL if that is invalid. */
struct live_step *step_open(struct bufferevent *connection, int64_t stepd,
                            const struct message *open);

/* Handles one of the step's later messages. Unknown types are ignored. */
void step_handle_message(struct live_step *step, const struct message *message);

/* Removes and frees the step. `ended` reports its end; it is false when the daemon stops, since the
 * step runs on and reconnects to the next one. */
void step_close(struct live_step *step, bool ended);
