/* rollcalld, the node daemon. It has one event loop, and listens on no network port. Only calls to
 * munged use threads. modules.h has a map of its modules. */
#include <sched.h>
#include <sys/mman.h>

#include "base/ranges.h"
#include "config/blocks.h"
#include "node/context/context.h"
#include "node/health/monitor.h"
#include "node/modules.h"
#include "node/ranks/page_finder.h"

static const char help[] =
    "Usage: rollcalld [--config FILE] [--node NAME] [--check-config] [--verbose]\n"
    "Watches this node and its job steps, and reports to rollcall-hub. Runs as root.\n"
    "\n"
    "  --config FILE   instead of $ROLLCALL_CONF, or rollcall.conf beside slurm.conf\n"
    "  --node NAME     this node's NodeName, if Slurm does not know it by its host name\n"
    "  --check-config  say what is wrong with the config and what it holds the node to, and exit\n"
    "  --verbose       also log the reasons for its decisions\n";

/* Keeps the daemon off the jobs' CPUs. A NULL list restores the CPUs that it started with. */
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

static void apply_config(struct config *config)
{
    blocks_select(config, service_block_name(node_name()).text);
    pin(config->daemon_cpus);
    /* Locking keeps the daemon running when the node is short of memory. Only pages that have been
     * used are locked, so it adds nothing to its size. */
    if (!config->lock_memory)
        munlockall();
    else if (mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) < 0)
        log_error("cannot lock its memory: %s", strerror(errno));
}

static void on_reload(void *config)
{
    apply_config(config);
    pages_publish_switch();
    monitor_check_now(0);
}

int main(int argc, char **argv)
{
    static struct service service = {.reloaded = on_reload, .context = &service.config};
    const char *name = NULL;
    service_open(&service, argc, argv, help, &name);
    context_open(&service, name);
    apply_config(&service.config);
    if (!modules_open())
        return 3;
    pages_publish_switch();
    log_info("version " VERSION " is watching %s", node_name());

    service_run(&service);

    modules_close();
    context_close();
    service_close(&service);
    return 0;
}
