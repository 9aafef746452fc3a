/* Answers the hub's commands for stacks, by running rollcall-stacks. Reading a stack can stop a
 * rank for a moment, so the commands are queued and rate-limited. */
#pragma once

#include "proto/command.h"

/* Finds the helper, and makes the queue. */
void stacks_open(void);

/* Cancels the helper, and drops the queue. */
void stacks_close(void);

/* Queues a "stacks" or "full-stacks" command, or refuses it at once. */
void stacks_handle_command(const struct node_command *command);
