/* Looks for what slows the tracked ranks of this node, and puts it in their steps' reports. The
 * event loop reads one counter of each rank; all else is read in a worker. */
#pragma once

#include "node/steps/step_table.h"

/* Makes the timer. */
void cause_watch_open(void);

/* Starts the timer, which runs while the node has steps. */
void cause_watch_open_step(struct live_step *step);

/* Frees the step's state. */
void cause_watch_close_step(struct live_step *step);

/* Cancels a measurement that is under way. */
void cause_watch_close(void);
