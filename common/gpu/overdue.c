/* A healthy driver makes callers wait while it initializes a GPU, frees an exiting process's memory
 * or pins host memory. A user can cause the last two, so they must not drain a node. */
#include "gpu/overdue.h"

#include <stdio.h>

#include "base/io.h"
#include "procfs/stat.h"

/* Multiples of probe_timeout. */
#define BUSY_TIMEOUTS 12
#define ATTACH_TIMEOUTS 24

#define PINNING_BYTES (INT64_C(1) << 30)

static int64_t resident_pages(int live, pid_t pid)
{
    char path[40], line[128];
    snprintf(path, sizeof path, "proc/%d/statm", pid);
    const char *second = file_read_line(live, path, line, sizeof line) ? NULL : strchr(line, ' ');
    return second ? strtoll(second, NULL, 10) : 0;
}

static bool is_listed_earlier(const struct gpu_facts *facts, const struct gpu *limit, pid_t pid)
{
    for (const struct gpu *gpu = facts->at; gpu < limit; gpu++)
        array_each (process, &gpu->processes)
            if (process->pid == pid)
                return true;
    return false;
}

static void observe(struct call_watch *watch, const struct gpu_call *call,
                    const struct gpu_facts *last, int live, int64_t now)
{
    struct proc_stat stat;
    int64_t pages = 0;
    bool exiting = false;
    array_each (gpu, last)
        array_each (process, &gpu->processes)
            if (!is_listed_earlier(last, gpu, process->pid) &&
                proc_stat_read(&stat, live, "proc/%d/stat", process->pid)) {
                exiting |= stat.flags & PF_EXITING && (stat.state != 'Z' || stat.threads > 1);
                pages += resident_pages(live, process->pid);
            }
    int64_t cpu = proc_stat_read(&stat, live, "proc/%d/stat", call->helper) ? stat.cpu : 0;
    if (watch->call_since != call->since)
        *watch = (struct call_watch){call->since, now, cpu, pages, false};
    bool pinning = pages - watch->client_pages >= PINNING_BYTES / getpagesize();
    bool initializing =
        call->attaching && cpu - watch->helper_cpu > max64((now - watch->first_seen) / 4, 100);
    watch->driver_busy |= exiting || pinning || initializing;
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
                         const struct gpu_facts *last, int live, int64_t timeout, int64_t now)
{
    int64_t waited = now - call->since;
    if (!call->since || waited < timeout / 5)
        return false;
    if (call->attaching && !is_persistent(last))
        return waited >= ATTACH_TIMEOUTS * timeout;
    /* With the default timings, this leaves time to drain within 10 s of the hang. */
    int64_t ordinary = timeout * 4 / 5;
    if (waited < ordinary || watch->call_since != call->since)
        observe(watch, call, last, live, now);
    return waited >= (watch->driver_busy ? BUSY_TIMEOUTS * timeout : ordinary);
}
