/* A scan of a node's processes. Kernel threads are left out. */
#pragma once

#include <sys/types.h>

#include "base/ranges.h"

/* Accounts below this are the system's, on most machines. */
#define FIRST_USER_ID 1000

struct process {
    pid_t pid;
    uid_t uid; /* the real one */
    char name[68];
    int64_t resident;
    bool blocked;     /* in state D, or a thread of it that has yet to exit is */
    bool killed;      /* for a blocked one: it has SIGKILL pending, or is exiting */
    int64_t switches; /* for a blocked one: grows whenever it wakes */
    char wait[48];    /* for a blocked one: the kernel function that it waits in */
};

/* Start it as {0}. */
struct processes {
    struct process *at;
    size_t count;
    size_t visited;       /* how many pids were read, kernel threads included */
    bool job_running;     /* some slurmstepd has a step */
    bool jobs_unreadable; /* some step's job id could not be read */
    struct ranges jobs;   /* those with a step here */
};

/* Kernel threads and root's sleeping processes, as the last scan found them. Start it as {0}, and
 * free `at`. */
struct idle_processes {
    struct idle_process *at;
    size_t count;
};

/* `live` is a folder that holds proc/. Root's processes with the name `ignored` are left out.
 *
 * With `idle`, which may be NULL, one of those that has used no CPU time since is not read again.
 * Only its `resident` can then be out of date. */
int processes_scan(int live, const char *ignored, struct idle_processes *idle,
                   struct processes *processes);

/* Whether a person's account runs the process, and not one of the system's. */
bool process_is_of_user(const struct process *process);

/* Frees the list, and leaves it empty. */
void processes_free(struct processes *processes);

/* The job that started this process, if that job has no step here any more; otherwise 0. A login
 * or an salloc shell was started by no step, so it is never a stray. */
int64_t process_stray_of(int live, const struct processes *processes,
                         const struct process *process);
