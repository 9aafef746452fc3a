/* What a process and its descendants are doing, from samples of /proc some seconds apart. */
#pragma once

#include "proto/snapshot.h"

/* One sample. */
struct usage {
    int64_t cpu;     /* milliseconds */
    int64_t io;      /* bytes */
    int64_t wakeups; /* of the blocked thread */
    bool running, traced;
    int stopped, blocked; /* a process or a thread, or 0 */
    int innermost;        /* the sleeping process that is furthest down the tree, or 0 */
    int innermost_depth;
    bool own; /* the stopped or blocked one is the process's main thread */
};

/* What the samples show. Start it as {0}. */
struct activity {
    enum process_state state;
    int64_t since, sampled_at;
    bool reads_or_writes, only_polls;
    uint64_t polls;
    struct usage usage;
};

/* Takes a sample, from files that cannot block. False if the process has gone. */
bool usage_read(struct usage *usage, int pid);

/* Updates the activity from a sample. `polls` is how many the tracker has counted. */
void activity_update(struct activity *activity, const struct usage *usage, uint64_t polls,
                     int64_t now);

/* The file that a blocked thread waits for, with its mount; or else the kernel's function. It can
 * block, so call it in a child. The caller frees it. */
char *usage_blocked_on(int tid);

/* What a sleeping process waits in, such as "python3 waits in futex". It reads only files that
 * cannot block, so it has the kernel's name for the wait, where that is shown. */
struct label usage_waits_in(int pid);

/* Counts the threads of a process, except those listed by their ids in its own PID namespace. */
int64_t usage_count_threads(int pid, const int32_t *except, size_t count);

struct check_pass;

/* The bytes that this node's network and fabric have received. Open the pass on "/". */
int64_t usage_traffic(struct check_pass *pass);
