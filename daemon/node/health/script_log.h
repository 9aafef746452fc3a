/* Answers the hub's question whether the site's Prolog or Epilog has failed here lately. The log
 * is read in a child process, one search at a time. */
#pragma once

#include "proto/command.h"

/* The command has `within`, how far back to search, and `log` and `host`, Slurm's SlurmdLogFile and
 * NodeHostname. The answer has `failure` or `error`, or neither if no script failed. */
void script_log_handle_command(const struct node_command *command);

/* Cancels a search that is under way. */
void script_log_close(void);
