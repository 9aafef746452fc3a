/* What the end of a step says about the nodes that it ran on. */
#pragma once

#include "job/facts.h"
#include "proto/step_report.h"

/* A job's outcome is the greatest of its steps', on the nodes of the steps that have it.
 * The hub stores these numbers. */
enum ending {
    ENDING_UNKNOWN, /* it still runs, was cancelled, or clearly failed by its own fault */
    ENDING_PASSED,
    ENDING_SCRIPT_FAILED, /* somewhere in its allocation */
    ENDING_STEP_FAILED,
};

/* How the step ended. `found` is its verdict. */
enum ending ending_of(const struct step_reports *reports, const struct findings *found,
                      const struct node_lookup *lookup);

/* Appends the nodes that the ending is evidence about, possibly with duplicates. */
void ending_nodes(const struct step_reports *reports, enum ending ending, struct names *nodes);
