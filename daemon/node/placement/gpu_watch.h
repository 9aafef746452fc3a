/* Follows each step's use of its GPUs in the daemon's readings. It never calls a driver, and does
 * nothing while no step has a GPU. Private to this folder. */
#pragma once

#include "node/placement/survey_worker.h"

/* Makes the timer. `on_new_use` is called for a step whose use has changed. */
void gpu_watch_open(void (*on_new_use)(struct live_step *step));

/* Frees the timer. */
void gpu_watch_close(void);

/* Reads the step's GPUs from its MESSAGE_STEP_OPEN, and starts to follow them. */
void gpu_watch_open_step(struct live_step *step, const struct message *open);

/* Frees what is kept of the step's GPUs. */
void gpu_watch_close_step(struct live_step *step);

/* Adds the GPUs of the step, and their use by it and by its job's other steps. */
void gpu_watch_describe(const struct live_step *step, struct gpu_placement *placement);
