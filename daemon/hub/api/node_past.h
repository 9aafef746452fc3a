/* A node's past: its changes of health, its notes and the history's actions on it, in one list. */
#pragma once

#include <sys/types.h>

#include "hub/policy/cluster.h"
#include "proto/reply_node.h"

/* Appends the latest entries that the reader may see, the oldest first. */
void node_past_list(const struct node *node, uid_t reader, struct past_items *out);
