/* A thread in slurmstepd that does all the talking with the daemon.
 *
 * The hooks only add to a journal. The thread sends it, and sends it again from the top whenever it
 * has to reconnect, which is how a restarted daemon finds the running steps. The daemon never gets
 * the job's output streams: frozen, it would keep them open.
 */
#pragma once

#include "ipc/step.h"

/* Each takes the fields of the message that it sends. */
int relay_start(const struct step *step, char *const *env, const char *socket_path,
                const struct buf *fields);
void relay_task_started(const struct buf *fields, pid_t pid, bool last);

/* Whether the launch could be checked, and nothing was suspected. */
bool relay_lacks_suspects(void);

/* After the last task the job's standard error closes, so that call waits for an answer that is
 * still due. It is the only wait of a step that is not strict. */
void relay_task_ended(const struct buf *fields, int status, const struct buf *checked_again,
                      bool last);
void relay_stop(const struct buf *fields);

/* In the first task. False if the step is strict and is being ended. */
bool relay_launch(const struct buf *fields);
