/* Which rank died first, and of what: a pure function of how and when a step's tasks ended.
 *
 * Slurm ends a step with SIGTERM or SIGKILL to every task, and nothing tells its signals from
 * anyone else's. So those are a crash only when other ranks are seen to outlive them.
 */
#pragma once

#include <signal.h>
#include <sys/wait.h>

#include "job/facts.h"
#include "proto/step_report.h"

/* The signal that killed a task or, by the shell's rule of 128 plus N, its child. Otherwise 0. */
int crash_signal(int64_t status);

/* Appends the crash, if there was one, and the faults of nodes that explain it. If `out` has
 * crash.oom, that is completed instead. */
void crash_judge(const struct step_reports *reports, const struct node_lookup *around,
                 struct findings *out);

/* The same for the ranks that mpirun started under these parts. True if it found a crash. */
bool crash_judge_mpirun(const struct step_reports *reports, const struct node_lookup *around,
                        struct findings *out);

/* For a step that was ended by a signal that is no proof of a crash: a sentence on it. The caller
 * frees it. Otherwise NULL. */
char *crash_by_request(const struct step_reports *reports);

/* Whether it would help to know, in a while, which tasks still run. */
bool crash_is_undecided(const struct step_reports *reports);
