/* A node's past: its changes of health, its notes and the history's actions on it, in one list. */
#pragma once

#include <sys/types.h>

#include "hub/policy/cluster.h"
#include "proto/json.h"

/* Sets the reply's "past" to the latest entries that the reader may see, the oldest first. */
void node_past_set(const struct node *node, uid_t reader, json_object *reply);
