/* Judges a step's launch on this node, from what the plugin's launch check claims and from what
 * only the daemon can know. */
#pragma once

#include "node/steps/step_table.h"

/* Reads the node's resources before the step's tasks take any, and starts the check-in timeout. */
void launch_open_step(struct live_step *step);

/* Frees the step's launch state. */
void launch_close_step(struct live_step *step);

/* Takes the result of the launch check, and appends the findings to be announced. */
void launch_judge(struct live_step *step, const struct message *launch, struct findings *out);

/* The same for the result of a check that the launch had deferred. */
void launch_judge_deferred(struct live_step *step, const struct message *result,
                           struct findings *out);

/* Has the steps run their deferred checks now, and reports the results at once. */
void launch_request_checks(void);

/* Notes a task's success, which shows that its program starts even if that was not checked. */
void launch_task_succeeded(struct live_step *step);

/* Appends the suspected launch faults that a task's failure has confirmed. */
void launch_confirm(struct live_step *step, const struct message *failed, struct findings *out);

/* Counts a launch that the step's job reports on the user socket. False if it must be dropped. */
bool launch_rate_limit_allows(struct live_step *step, size_t bytes);

/* Whether a task's process has yet to execute its command. */
bool launch_is_before_exec(int pid);

/* Reports the tasks that have not reached exec, or downgrades that finding once all have. */
void launch_check_in(struct live_step *step);

/* What to add to Slurm's rank numbers in a later component of a heterogeneous step. */
int64_t launch_rank_offset(const struct live_step *step);

/* Appends the link and memory faults that are new since the launch, or that affect the step. */
void launch_find_new_faults(const struct live_step *step, struct findings *out);
