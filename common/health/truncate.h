/* Bounds the findings in a node's health report, without changing what the hub decides from it. */
#pragma once

#include "finding/finding.h"

/* The hub of version 0.1.0 refuses a report with more. */
#define MAX_NODE_FINDINGS 64

/* Leaves at most MAX_NODE_FINDINGS, in their order, and few enough bytes for one spooled event.
 * One finding of each kind is kept before a second of any, and faults before warnings. If any are
 * dropped, the last finding is `check.truncated`, which counts them. */
void health_truncate(struct findings *findings);
