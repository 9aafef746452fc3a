/* The notice to a job that a node has failed under it.
 *
 * The hub decides that a fault is the node's or its module's, and sends it to the node with
 * COMMAND_FAILED. The node adds a notice to the report of each step that was hit. The hub records
 * the job, and delivers the notice as it does any warning: once for each job.
 *
 * A batch job that holds the node with no step on it is told through its batch step, with
 * COMMAND_PEER_FAILED, and such an salloc by the hub. The healthy members of a failing module are
 * sent the module's fault.
 */
#pragma once

#include "proto/step_report.h"

/* A fault that is confirmed this long after a task has failed can still be its cause. */
#define LATE_FAULT_WINDOW (20 * SECOND)

/* Whether the finding is such a notice. Its evidence "since" is when the hub learned of the fault,
 * and "gpu_held" is 0 if the step holds none of the GPUs that have failed. */
bool node_failure_is_notice(const struct finding *finding);

/* Adds one notice to the report if the step was hit and has none, and returns whether it did. Each
 * fault has the evidence "age". A step that has ended or just crashed was hit only if the fault
 * explains that. */
bool node_failure_notify(struct step_report *report, const struct findings *faults, int64_t now);

/* The same for a batch step, with the faults of another node of its job. Each fault names that node
 * in `nodes`. */
bool node_failure_notify_of_peer(struct step_report *script, const struct findings *faults,
                                 int64_t now);

/* The node that a finding in the report is about: the report's own, except for such a notice. */
const char *node_failure_place(const struct step_report *report, const struct finding *finding);

/* When the step's latest run of ranks on this node first failed, or 0. */
int64_t node_failure_crash_time(const struct step_report *report);
