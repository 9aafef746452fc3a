/* Lets many MPI jobs that block run on a few cores.
 *
 * A rank that waits sleeps at first, so that the other jobs can start. Once it has been in one step
 * for longer than NAP_FOR, it spins as MPI does, at the lowest priority. That is before the daemon
 * first inspects it, so Rollcall sees an ordinary blocked rank.
 */
#pragma once

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define NAP_FOR 1.5 /* seconds */

static double step_began;
static bool lowered;

static inline double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* With autogroups the kernel shares the CPU by session, and limits how often that can be set. */
static inline void set_session_nice(const char *nice)
{
    char own[64] = "";
    int fd = open("/proc/self/autogroup", O_RDWR);
    while (fd >= 0 && pread(fd, memset(own, 0, sizeof own), sizeof own - 1, 0) > 0 &&
           !strstr(own, nice) && write(fd, nice + 1, strlen(nice + 1)) < 0 && errno == EAGAIN)
        usleep(20000);
    if (fd >= 0)
        close(fd);
}

static inline void lower_priority(void)
{
    if (lowered)
        return;
    lowered = true;
    setpriority(PRIO_PROCESS, 0, 19);
    set_session_nice(" 19\n");
}

/* Call it as each step begins. */
static inline void begin_step(void)
{
    if (lowered)
        set_session_nice(" 0\n");
    lowered = false;
    step_began = seconds_now();
}

/* Open MPI calls this while it waits, given mpi_yield_when_idle. */
int sched_yield(void)
{
    if (!step_began || seconds_now() - step_began < NAP_FOR)
        return usleep(step_began ? 1000 : 5000);
    lower_priority();
    return (int)syscall(SYS_sched_yield);
}

/* MPICH calls this while it waits, and has no such setting. */
unsigned ucp_worker_progress(void *worker)
{
    static unsigned (*real)(void *), idle;
    if (!real)
        real = (unsigned (*)(void *))dlsym(RTLD_NEXT, "ucp_worker_progress");
    unsigned events = real(worker);
    if (!events && ++idle % 8 == 0)
        sched_yield();
    return events;
}
