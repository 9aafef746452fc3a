/* Confirms the launch check's failures. Each is unconfirmed at first, since a TaskProlog or a
 * wrapper may still change the environment. */
#pragma once

#include <sys/types.h>

#include "launch/launch.h"

/* Whether the failure holds even if the tasks succeed. */
bool confirm_is_certain(const struct finding *failure);

/* Whether the status of the first task to fail confirms it. `indirect` if a wrapper gave that. */
bool confirm_by_status(const struct finding *failure, int status, bool indirect);

/* Whether mpirun's agent runs with the search paths that were checked. */
enum agent_state { AGENT_UNDECIDED, AGENT_AS_CHECKED, AGENT_OTHERWISE };

/* mpirun's agent exits with 0 whatever becomes of its ranks, so its environment confirms a failure
 * instead. Undecided before its exec, after its exit, and when out of memory. */
enum agent_state confirm_inspect_agent(pid_t agent, int64_t paths);

/* Whose tasks they are. */
struct task_owner {
    const char *cgroups; /* a task's /proc/PID/cgroup; NULL forbids running code of the user's */
    uid_t uid;
    gid_t gid, *groups;
    int group_count;
};

/* In slurmstepd: runs a check as the job's owner, in the first task's mount namespace and working
 * directory. Sets `fields` as launch_check does; there is no result if the task's files cannot be
 * seen. */
void confirm_check_as_owner(const struct task_owner *owner, struct launch_request request,
                            int64_t timeout, struct buf *fields);

/* After a task has failed: checks its command again in that way, this time reading scripts for
 * what they start, and looking inside containers. */
void confirm_recheck(const struct task_owner *owner, char *const *argv, char *const *env,
                     int exit_code, struct buf *fields);
