/* A healthy driver makes callers wait while it initializes a GPU, and while it works for a program:
 * creating a context, pinning host memory, freeing memory at exit. A user must not be able to drain
 * a node that way, so the short limit holds only while nothing uses the GPUs. */
#include "gpu/overdue.h"

#include "procfs/processes.h"
#include "procfs/stat.h"

/* A multiple of probe_timeout. */
#define ATTACH_TIMEOUTS 24

static bool has_processes(const struct gpu_facts *facts)
{
    array_each (gpu, facts)
        if (gpu->processes.count)
            return true;
    return false;
}

/* Initialization uses the caller's CPU time. It also happens if persistence mode has just ended. */
static void watch_initialization(struct call_watch *watch, const struct gpu_call *call, int live,
                                 int64_t now)
{
    struct proc_stat stat;
    int64_t cpu = proc_stat_read(&stat, live, "proc/%d/stat", call->helper) ? stat.cpu : 0;
    if (watch->call_since != call->since)
        *watch = (struct call_watch){call->since, now, cpu, false, USERS_UNKNOWN};
    watch->initializing |=
        call->attaching && cpu - watch->helper_cpu > max64((now - watch->first_seen) / 4, 100);
}

/* A user who is logged in may have started a program since the last reading. */
static bool has_users(struct call_watch *watch, int live)
{
    if (watch->users == USERS_UNKNOWN) {
        CLEANUP(processes_free) struct processes processes = {0};
        watch->users =
            processes_scan(live, "", NULL, &processes) < 0 ? USERS_PRESENT : USERS_ABSENT;
        array_each (process, &processes)
            if (process_is_of_user(process))
                watch->users = USERS_PRESENT;
    }
    return watch->users == USERS_PRESENT;
}

/* With persistence mode the GPUs stay initialized, so that opening them is quick. */
static bool is_persistent(const struct gpu_facts *facts)
{
    array_each (gpu, facts)
        if (gpu->vendor == GPU_NVIDIA && gpu->persistence != 1)
            return false;
    return facts->count && facts->at->vendor == GPU_NVIDIA;
}

bool gpu_call_is_overdue(struct call_watch *watch, const struct gpu_call *call,
                         const struct gpu_facts *last, bool job_running, int live, int64_t timeout,
                         int64_t now)
{
    int64_t waited = now - call->since;
    if (!call->since || waited < timeout / 5)
        return false;
    if (call->attaching && !is_persistent(last))
        return waited >= ATTACH_TIMEOUTS * timeout;
    /* With the default timings, this leaves time to drain within 10 s of the hang. */
    int64_t ordinary = timeout * 4 / 5;
    if (waited < ordinary || watch->call_since != call->since)
        watch_initialization(watch, call, live, now);
    return waited >= GPU_BUSY_TIMEOUTS * timeout ||
           (waited >= ordinary && !job_running && !has_processes(last) && !watch->initializing &&
            !has_users(watch, live));
}
