#include "base/clock.h"
#include "config/blocks.h"
#include "node.h"

static const char help[] =
    "Usage: rollcalld [--config FILE] [--node NAME] [--check-config]\n"
    "Watches this node and its job steps, and reports to rollcall-hub. Runs as root.\n"
    "\n"
    "  --config FILE   instead of $ROLLCALL_CONF, or rollcall.conf beside slurm.conf\n"
    "  --node NAME     this node's NodeName, if Slurm does not know it by its host name\n"
    "  --check-config  say what is wrong with the config and what it holds the node to, and exit\n";

static void select_blocks(struct daemon *daemon)
{
    blocks_select(&daemon->service.config, service_block_name(daemon->name).text);
}

static void on_reload(void *context)
{
    struct daemon *daemon = context;
    select_blocks(daemon);
    shelter_apply(&daemon->service.config);
    daemon->spool.limit = (size_t)daemon->service.config.spool_max;
    daemon->monitor.full_at = daemon->monitor.costly_at = 0;
    timer_hasten(daemon->monitor.timer, 0);
    ranks_publish_switch(daemon);
}

static int open_spool(struct daemon *daemon)
{
    const struct config *config = &daemon->service.config;
    auto_free char *path = text_format("%s/spool", config->state_dir);
    if (!path)
        return -ENOMEM;
    int error = spool_open(&daemon->spool, path, (size_t)config->spool_max);
    if (error == -EPROTO)
        log_info("%s was written by a later release; it is left as it is", path);
    else if (error)
        log_error("cannot open %s: %s", path, strerror(-error));
    return error;
}

int main(int argc, char **argv)
{
    static struct daemon daemon = {.service = {.reloaded = on_reload, .context = &daemon},
                                   .kernel = {.log = {.fd = -1}}};
    const char *name = NULL;
    service_open(&daemon.service, argc, argv, help, &name);
    daemon.started = clock_wall();
    if (name)
        text_set(daemon.name, name);
    else
        gethostname(daemon.name, sizeof daemon.name - 1);
    select_blocks(&daemon);

    /* hwloc's plugins are for GPUs and PCI, and take most of its time and memory. */
    setenv("HWLOC_PLUGINS_PATH", "/nonexistent", 0);
    if (machine_load(&daemon.machine, NULL) < 0)
        log_info("hwloc cannot read this machine's topology; binding will not be checked");
    shelter_apply(&daemon.service.config);
    speech_open(&daemon);
    stacks_open(&daemon);
    seats_open(&daemon);
    pulse_open(&daemon);
    if (open_spool(&daemon) < 0 || uplink_open(&daemon) < 0 || listener_open(&daemon) < 0 ||
        guests_open(&daemon) < 0)
        return 3;
    ranks_publish_switch(&daemon);
    monitor_open(&daemon);
    log_info("version " VERSION " is watching %s", daemon.name);

    service_run(&daemon.service);

    steps_send_reports(&daemon);
    stacks_close(&daemon);
    seats_close(&daemon);
    guests_close(&daemon);
    listener_close(&daemon);
    pulse_close(&daemon);
    monitor_close(&daemon);
    uplink_close(&daemon);
    event_free(daemon.handed_timer);
    kernel_close(&daemon);
    spool_close(&daemon.spool);
    machine_free(&daemon.machine);
    service_close(&daemon.service);
    return 0;
}
