/* Confirms the launch check's failures. Each is unconfirmed at first, since a TaskProlog or a
 * wrapper may still change the environment. */
#pragma once

#include <sys/types.h>

#include "ipc/message.h"

/* Whether the failure holds even if the tasks succeed. */
bool confirm_is_certain(const struct finding *failure);

/* Whether the status of the first task to fail confirms it. `indirect` if a wrapper gave that. */
bool confirm_by_status(const struct finding *failure, int status, bool indirect);

/* Whether mpirun's agent runs with the search paths that were checked. */
enum agent_state { AGENT_UNDECIDED, AGENT_AS_CHECKED, AGENT_OTHERWISE };

/* mpirun's agent exits with 0 whatever becomes of its ranks, so its environment confirms a failure
 * instead. Undecided before its exec, after its exit, and when out of memory. */
enum agent_state confirm_inspect_agent(pid_t agent, int64_t paths);

/* The command and the credentials for confirm_recheck. */
struct recheck {
    char **argv, **env;
    const char *cgroups; /* a task's /proc/PID/cgroup; NULL forbids starting a container */
    int exit_code;
    uid_t uid;
    gid_t gid, *groups;
    int group_count;
};

/* After a task has failed: checks its command again as the job's owner and in the task's mount
 * namespace, this time reading scripts for what they start, and looking inside containers. Sets
 * `fields` to those of a MESSAGE_LAUNCH, or leaves it empty if the task's files cannot be seen. */
void confirm_recheck(const struct recheck *recheck, struct buf *fields);
