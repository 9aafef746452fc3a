/* The parts of `status` that other routes show too. */
#pragma once

#include "hub/cluster/outliers.h"
#include "hub/http/request.h"
#include "proto/reply_status.h"

/* "ok", "warn", "fail" or "silent". `odd` if the node is an outlier. */
const char *status_health(const struct node *node, bool odd);

/* Fills a zeroed row. `peers` is from outliers_find(). */
void status_describe(const struct node *node, const struct peer *peers, struct node_row *row);

/* Fills a zeroed summary. `alone` repeats for a node what is already said of its module. */
void status_findings(const struct request *request, const struct indexes *nodes,
                     const struct peer *peers, bool alone, struct status_summary *summary);
