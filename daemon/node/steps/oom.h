/* Decides whether a step's process was OOM-killed, and whether the job's limit or the node ran out.
 */
#pragma once

#include "node/health/oom_kills.h"
#include "proto/step_report.h"

/* Appends crash.oom if the log or the counters show a kill in this report, whose `task` has just
 * ended. */
void oom_judge(const struct step_report *report, const struct task *task,
               const struct oom_kills *log, const struct cgroup_memory *group,
               struct findings *out);
