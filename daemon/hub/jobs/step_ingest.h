/* Takes in the nodes' step reports. */
#pragma once

#include "hub/policy/cluster.h"
#include "proto/report.h"

/* Takes over and stores an event's report, and notifies the modules that watch steps. Call it
 * inside a transaction. `text` is the event as JSON. */
void step_ingest(const struct node *node, struct node_event *event, const char *text);
