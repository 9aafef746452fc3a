/* Samples the ranks that run Python, and reports those that wait in a distributed call.
 *
 * A sample reads a few counters in /proc. Only if they leave it in doubt does rollcall-stacks read
 * the frames, in its mode that stops no process. python_progress.h makes the decisions.
 */
#pragma once

#include "node/ranks/rank_table.h"
#include "proto/command.h"

/* Finds the helper. */
void python_poll_open(void);

/* Cancels the helpers, and drops the samples and the commands that wait. */
void python_poll_close(void);

/* Samples the rank table's processes, once in each `interval` of the wall clock. */
void python_poll_all(int64_t interval);

/* Answers a command. */
typedef void command_handler(const struct node_command *command);

/* Samples the ranks of the command's `steps`, and then passes it on: at once if none runs Python,
 * and otherwise within about a second. */
void python_poll_then(const struct node_command *command, command_handler *handler);

/* Appends what is known of the rank, if it runs Python. Sets `sleeper` if it may wait for a file.
 */
void python_poll_append(const struct rank *rank, struct python_ranks *out);

/* Notes that the native stacks of the command's `steps` are being read, which wakes the ranks. */
void python_poll_note_tracing(const struct node_command *command);
