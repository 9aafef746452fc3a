/* Looks for a wait in PyTorch's rendezvous on a step's first node, and puts it in the step's
 * report. The hub decides whether the peers exist. No process is stopped. */
#pragma once

#include "node/steps/step_table.h"

/* Finds the helper, and makes the timer. */
void rendezvous_watch_open(void);

/* Cancels the worker, and frees the timer. */
void rendezvous_watch_close(void);

/* Starts looking at a step whose Python processes have changed. */
void rendezvous_watch_step(struct live_step *step);

/* Stops looking at a step that closes. */
void rendezvous_watch_close_step(struct live_step *step);
