/* rollcalld, the node daemon. It has one event loop, and listens on no network port. Only calls to
 * munged use threads. modules.h has a map of its modules. */
#include "config/blocks.h"
#include "node/context/context.h"
#include "node/health/monitor.h"
#include "node/modules.h"
#include "node/ranks/page_finder.h"
#include "node/self_protect.h"

static const char help[] =
    "Usage: rollcalld [--config FILE] [--node NAME] [--check-config] [--verbose]\n"
    "Watches this node and its job steps, and reports to rollcall-hub. Runs as root.\n"
    "\n"
    "  --config FILE   instead of $ROLLCALL_CONF, or rollcall.conf beside slurm.conf\n"
    "  --node NAME     this node's NodeName, if Slurm does not know it by its host name\n"
    "  --check-config  say what is wrong with the config and what it holds the node to, and exit\n"
    "  --verbose       also log the reasons for its decisions\n";

static void apply_config(struct config *config)
{
    blocks_select(config, service_block_name(node_name()).text);
    self_protect_apply(config);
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
