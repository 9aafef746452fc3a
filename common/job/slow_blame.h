/* Joins the nodes' evidence to a straggler, and decides whose fault it is. A pure function. */
#pragma once

#include "job/straggler.h"
#include "proto/step_report.h"

/* The reports of one world's nodes. All are borrowed. */
struct world_reports {
    const struct step_report **at;
    size_t count;
};

/* Adds the straggler's cause to its finding, if one explains it. A cause outside the job makes the
 * finding a warning that blames the node. It is never a `fail`, and so never drains. */
void slow_blame_apply(const struct straggler *straggler, const struct world_reports *reports,
                      struct finding *finding);
