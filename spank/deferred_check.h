/* Takes the launch check off the launch's path.
 *
 * In warn mode a fault is shown only once a task's failure confirms it. So where a later check
 * gives the same answer, the first task only leaves its command and environment in shared memory.
 * slurmstepd checks them if a task fails, if the daemon asks, or once the step has run for
 * CHECK_DELAY. A step on several nodes that succeeds before then is checked as it closes, so that
 * its builds can be compared.
 */
#pragma once

#include "ipc/step.h"
#include "launch_confirm.h"

/* In slurmstepd, before it forks. Does nothing if this node must check the step before exec. */
void deferred_check_open(const struct step *step);

/* In the first task, once it has recorded its confinement: leaves what the check needs. False if
 * the check must run now. It does not block. */
bool deferred_check_leave(char *const *argv, char *const *env, const struct launch_step *step);

/* In that task, after it has told slurmstepd: notes which file its command is. This blocks if its
 * exec would. */
void deferred_check_note_program(const char *command);

/* In slurmstepd: runs the check of a step that `started` at this wall time, and appends the fields
 * of a MESSAGE_CHECKED. */
void deferred_check_run(const struct task_owner *owner, int64_t started, struct buf *fields);
