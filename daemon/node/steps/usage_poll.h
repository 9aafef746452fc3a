/* Samples each step's CPU time and memory, from its cgroup or else from /proc. A step that ends
 * within MIN_USAGE_TIME is never sampled. */
#pragma once

#include "node/steps/step_table.h"

/* Makes the timer. */
void usage_poll_open(void);

/* Frees the timer. */
void usage_poll_close(void);

/* Begins to follow a step. `open` is its MESSAGE_STEP_OPEN. */
void usage_poll_open_step(struct live_step *step, const struct message *open);

/* Answers MESSAGE_SCRIPT_END: with the script's performance, if that was asked for and the script
 * has not left the work to steps. */
void usage_poll_report_script(struct live_step *step);

/* Takes the totals in the step's MESSAGE_STEP_CLOSE. */
void usage_poll_end_step(struct live_step *step, const struct message *close);
