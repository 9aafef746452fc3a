/* Which rank died first, and of what: a pure function of how and when a step's tasks ended.
 *
 * Slurm ends a step with SIGTERM or SIGKILL to every task, and its signals look like anyone
 * else's. So those count as a crash only if other ranks keep running afterwards.
 */
#pragma once

#include <signal.h>
#include <sys/wait.h>

#include "job/facts.h"
#include "proto/step_report.h"

/* A task that has ended, and its node's report. */
struct death {
    const struct step_report *report;
    const struct task *task;
};

/* The signal that killed a task or, by the shell's rule of 128 plus N, its child. Otherwise 0. */
int crash_signal(int64_t status);

/* Appends the crash, if there was one, and the faults of nodes that explain it. If `out` has
 * crash.oom, that is completed instead. */
void crash_judge(const struct step_reports *reports, const struct node_lookup *lookup,
                 struct findings *out);

/* Like crash_judge, for a first death that the caller has chosen. Returns the finding, or NULL if
 * the launch or crash.oom explains the failure. `whole_step` is false for one node's own view. */
struct finding *crash_explain(const struct step_reports *reports, struct death first,
                              const struct node_lookup *lookup, bool whole_step,
                              struct findings *out);

/* Appends what one node can say of a crash by itself: a fault, an abort or an exception of its own
 * ranks, but not which rank of the step died first. `known` has the node's other findings, and is
 * changed. */
void crash_judge_node(struct step_report *report, const struct node_lookup *lookup,
                      struct findings *known, struct findings *out);

/* Like crash_judge, for the ranks that mpirun started. True if it found a crash. */
bool crash_judge_mpirun(const struct step_reports *reports, const struct node_lookup *lookup,
                        struct findings *out);

/* A sentence on a step that was ended by a signal that does not prove a crash; otherwise NULL. The
 * caller frees it. */
char *crash_by_request(const struct step_reports *reports);

/* Whether the verdict depends on which tasks are still running a little later. */
bool crash_is_undecided(const struct step_reports *reports);
