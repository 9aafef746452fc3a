/* Takes in the nodes' step reports. */
#pragma once

#include "hub/policy/cluster.h"
#include "proto/json.h"

/* Stores a report, and notifies the modules that watch steps. Call it inside a transaction. */
void step_ingest(const struct node *node, json_object *event);
