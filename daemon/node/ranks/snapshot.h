/* Answers the hub's command for the state of a job's ranks on this node. */
#pragma once

#include "proto/command.h"

/* Answers for the jobs in the command's `steps`: at once, or within a second if a rank is blocked.
 */
void snapshot_handle_command(const struct node_command *command);
