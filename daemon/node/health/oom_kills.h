/* Parses the OOM killer's lines in the kernel's log, and keeps the latest kills.
 *
 * Users choose the names in these lines, so only a line's fixed start is trusted, and numbers are
 * taken from after the name.
 */
#pragma once

#include "procfs/cgroup.h"

/* One killed process. */
struct oom_kill {
    int64_t time;              /* when the line was read */
    int64_t pid, uid;          /* uid is -1 if the log does not say */
    struct cgroup_owner owner; /* of its cgroup, if the log says */
    bool by_limit;             /* a cgroup met its limit; otherwise the node ran out */
    int64_t resident, usage, limit;
    char name[20];
};

/* A ring of the latest kills. Start it as {0}. */
struct oom_kills {
    struct oom_kill pending; /* from the lines before the kill's own */
    struct oom_kill kills[64];
    size_t kill_count; /* ever; the oldest are overwritten */
};

/* Takes one line of the kernel's log. */
void oom_kills_take(struct oom_kills *log, const char *message, int64_t now);
