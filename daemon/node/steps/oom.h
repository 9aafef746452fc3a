/* Decides whether a step's process was OOM-killed, and whether the job's limit or the node ran out.
 */
#pragma once

#include "node/health/oom_kills.h"
#include "proto/step_report.h"

/* A step's memory cgroup, version 1 or 2, and its job's. Sizes are 0 where unknown. */
struct memory_group {
    int64_t kills;
    bool met_limit;
    int64_t limit, peak;
};

/* Reads the step's cgroup. `root` is a folder that holds proc/ and sys/. `stepd` is the step's
 * slurmstepd. */
void memory_group_read(struct memory_group *group, int root, const struct step *step,
                       int64_t stepd);

/* Appends crash.oom if the log or the counters show a kill in this report, whose `task` has just
 * ended. */
void oom_judge(const struct step_report *report, const struct task *task,
               const struct oom_kills *log, const struct memory_group *group, struct findings *out);
