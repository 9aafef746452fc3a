#include "node/self_protect.h"

#include <sched.h>
#include <sys/mman.h>

#include "base/ranges.h"
#include "lib/log.h"

static void pin(const char *list)
{
    static cpu_set_t at_start[MAX_CPUS / CPU_SETSIZE];
    static bool pinned;
    cpu_set_t wanted[COUNT(at_start)] = {0};
    if (!list) {
        if (pinned)
            sched_setaffinity(0, sizeof at_start, at_start);
        pinned = false;
        return;
    }
    if (!pinned)
        sched_getaffinity(0, sizeof at_start, at_start);
    struct ranges cpus = {0};
    ranges_parse(&cpus, list);
    for (uint32_t cpu = 0; cpu < MAX_CPUS; cpu++)
        if (ranges_has(&cpus, cpu))
            CPU_SET_S(cpu, sizeof wanted, wanted);
    ranges_free(&cpus);
    if (sched_setaffinity(0, sizeof wanted, wanted) == 0)
        pinned = true;
    else
        log_error("cannot keep to daemon_cpus %s: %s", list, strerror(errno));
}

void self_protect_apply(const struct config *config)
{
    pin(config->daemon_cpus);
    /* Only pages that have been used are locked, so this adds nothing to its size. */
    if (!config->lock_memory)
        munlockall();
    else if (mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) < 0)
        log_error("cannot lock its memory: %s", strerror(errno));
}
