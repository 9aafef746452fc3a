/* A thread in slurmstepd that handles all communication with the daemon.
 *
 * The hooks only add to a journal. The thread sends it, and sends it again from the start whenever
 * it has to reconnect, which is how a restarted daemon finds the running steps. The daemon never
 * gets the job's output streams: frozen, it would keep them open.
 */
#pragma once

#include "ipc/step.h"

/* Starts the thread, and sends MESSAGE_STEP_OPEN with `fields`. If the first task defers its launch
 * check, `check` may be called once, in a thread of its own, for a MESSAGE_CHECKED's fields. */
int daemon_client_start(const struct step *step, char *const *env, const char *socket_path,
                        const struct buf *fields, void (*check)(struct buf *fields));

/* Queues MESSAGE_TASK_START. The queue is sent soon after the node's `last` task. */
void daemon_client_task_started(const struct buf *fields, pid_t pid, bool last);

/* After the first failure of a task: has a deferred check run now, and waits for the launch check's
 * result. It waits only briefly if the task was `killed`, or the first task has not reported. */
void daemon_client_await_check(bool first_task_ended, bool killed);

/* False if the launch could not be checked, or the check found a failure. */
bool daemon_client_launch_was_clean(void);

/* Sends MESSAGE_TASK_END. The job's standard error closes after the `last` task, so that call waits
 * for any answer that is due. It is the only wait of a step that is not strict. With
 * `script_failed` it may also wait for the hub's decision on requeueing. */
void daemon_client_task_ended(const struct buf *fields, int status, const struct buf *checked_again,
                              bool last, bool script_failed);

/* Whether the hub has begun to requeue the job, and has not taken that back. */
bool daemon_client_is_requeued(void);

/* Once the tasks are over: has a check that is still deferred run now, and waits for it up to
 * DAEMON_DEADLINE. */
void daemon_client_finish_check(void);

/* Sends MESSAGE_STEP_CLOSE, and stops the thread. */
void daemon_client_stop(const struct buf *fields);

/* In the first task: passes on the check's result. False if the step is strict and is being ended.
 */
bool daemon_client_send_launch(const struct buf *fields);
