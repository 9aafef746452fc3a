/* Blames a hang on the nodes whose health explains it. */
#pragma once

#include "hub/hang/judge.h"
#include "job/facts.h"
#include "proto/step_report.h"

/* Blames a stall, a dead rank or a wait of `stall_after` on a failed GPU that the step holds on a
 * culprit's node, or on any node if there is no culprit. Where calls are queued on GPUs, a GPU or
 * fabric warning is enough if no rank is missing, or if the culprits are held on their GPUs. */
void hang_blame_nodes(const struct world *world, const struct step_reports *reports,
                      int64_t stall_after, const struct node_lookup *lookup,
                      struct hang_verdict *verdict);
