/* The commands that the hub can send to a node. */
#pragma once

#include "proto/command.h"

/* Passes a command to the module that handles it. One of an unknown type is ignored. */
void command_dispatch(const struct node_command *command);
