/* Collects how PyTorch's ranks end: their uncaught exceptions, and under torchrun their exit
 * statuses, which slurmstepd does not see. The hub decides which of them failed first. */
#pragma once

#include "ipc/rank_env.h"
#include "node/steps/step_table.h"

/* Watches a rank that torchrun has started. Other ranks, and those watched already, are ignored. */
void rank_exits_watch(struct live_step *step, int pid, int64_t start_time,
                      const struct rank_env *env);

/* Handles a MESSAGE_USER_PYTORCH or a MESSAGE_USER_EXCEPTION from this process and user. */
void rank_exits_handle_message(int pid, int64_t uid, const struct message *message);

/* Completes the report on a task that has just ended. */
void rank_exits_end_task(struct live_step *step, struct task *task);

/* Forgets the step's processes. */
void rank_exits_close_step(struct live_step *step);
