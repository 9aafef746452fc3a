/* What the launch check calls a failure is first a suspicion: a TaskProlog or a wrapper may yet
 * change the environment. These say when it holds. */
#pragma once

#include <sys/types.h>

#include "ipc/message.h"

bool doubt_is_certain(const struct finding *suspicion);

/* `status` is that of the first task to fail. `indirect` if a wrapper gave it. */
bool doubt_is_borne_out(const struct finding *suspicion, int status, bool indirect);

enum agent_state { AGENT_UNDECIDED, AGENT_AS_CHECKED, AGENT_OTHERWISE };

/* mpirun's agent exits with 0 whatever becomes of its ranks. A suspicion holds if the agent runs
 * with the paths that were checked. Before its exec and after its end, that is undecided. */
enum agent_state doubt_look_at_agent(pid_t agent, int64_t paths);

/* Without one, an agent that came and went between two looks ran as it was checked. */
bool doubt_has_task_prolog(char *const *env);

/* After a task has exited with 126 or 127: checks its command again, in a child that becomes the
 * job's owner, and this time reads scripts for what they start. Writes the fields of a launch. */
struct recheck {
    char **argv, **env;
    const char *folder;
    uid_t uid;
    gid_t gid, *groups;
    int group_count;
};

void doubt_check_again(const struct recheck *recheck, struct buf *fields);
