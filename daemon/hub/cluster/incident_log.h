/* Records, as the nodes' events come, what a ticket will need later. Call these in a transaction.
 */
#pragma once

#include "hub/policy/cluster.h"
#include "proto/report.h"

/* Opens an incident if a health event has a new fault, or extends one of the last minute. Call it
 * while the node still has its earlier findings and readings. */
void incident_log_take_health(const struct node *node, const struct node_event *event,
                              int64_t time);

/* Stores a capture. Parts that no longer tell their identity get what the hub knows of them. */
void incident_log_take_capture(const struct node *node, struct node_event *event);

/* Stores a node's parts, and remembers those that are gone. */
void incident_log_take_hardware(const struct node *node, struct node_event *event);
