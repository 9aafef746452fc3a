/* Decides whether a step's task waits for an srun that it has started, through any wrappers. If it
 * does not, the task may end by itself, and the srun's step may then start. */
#pragma once

#include <sys/types.h>

#include "base/base.h"

/* What a process is blocked in. */
enum waiting_in {
    WAITING_IN_OTHER, /* also if it is running, or sleeps for a set time */
    WAITING_IN_CHILD, /* wait, or a call that a child's SIGCHLD ends */
    WAITING_IN_PIPE,
    WAITING_IN_POLL,
};

/* A live process. */
struct waiter {
    pid_t pid, parent;
    char name[16];
    enum waiting_in waiting_in;
    bool background; /* it ignores SIGINT and SIGQUIT, as what a script starts with & does */
    ino_t pipes[2];  /* of its standard output and error; 0 for what is not a pipe */
};

/* The owner frees `at`. */
struct waiters {
    struct waiter *at;
    size_t count;
};

/* Reads `task` and its descendants from /proc. Reads none when out of memory. */
void waiters_read(struct waiters *all, pid_t task);

/* Whether each process from `task` down to `srun` waits for the next. `background` is whether the
 * srun was started with &, which its own signal handlers hide later. */
bool waiters_wait_for(const struct waiters *all, pid_t task, pid_t srun, bool background);
