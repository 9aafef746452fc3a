#include "hub.h"

static const char help[] =
    "Usage: rollcall-hub [--config FILE] [--check-config | --backup FILE | --restore FILE]\n"
    "Collects what the nodes find, answers users and admins, and drains bad nodes. One runs for\n"
    "each cluster, as root or SlurmUser.\n"
    "\n"
    "  --config FILE   instead of $ROLLCALL_CONF, or rollcall.conf beside slurm.conf\n"
    "  --check-config  read the config, say what is wrong with it, and exit\n"
    "  --backup FILE   write a checked copy of the database, and exit; the hub may be running\n"
    "  --restore FILE  put such a copy in the database's place, and exit; stop the hub first\n";

static void on_reload(void *hub)
{
    roster_update(hub);
    topology_look(hub);
    prober_schedule(hub);
    notifier_schedule(hub);
}

int main(int argc, char **argv)
{
    static struct hub hub = {.service = {.reloaded = on_reload,
                                         .context = &hub,
                                         .subcommands = {{"backup", false, backup_make},
                                                         {"restore", true, backup_restore}}}};
    TAILQ_INIT(&hub.watches);
    service_open(&hub.service, argc, argv, help, NULL);
    auto_free char *path = store_path(hub.service.config.state_dir);
    if (!path)
        return 3;
    if (store_open(&hub.store, path) < 0) {
        log_error("cannot use %s, and have left it as it is: %s", path, buf_text(&hub.store.error));
        return 3;
    }
    if (http_open(&hub) < 0)
        return 3;
    intake_open(&hub);
    shelf_open(&hub);
    job_lookup_open(&hub);
    drainer_open(&hub);
    outcomes_open(&hub);
    trends_open(&hub);
    topology_look(&hub);
    prober_schedule(&hub);
    notifier_schedule(&hub);
    retention_open(&hub);
    store_monitor_open(&hub);
    log_info("version " VERSION " listens on port %d, with drain = %s",
             config_hub_port(&hub.service.config), drain_mode_names[hub.service.config.drain]);

    service_run(&hub.service);

    store_monitor_close(&hub);
    trends_save(&hub);
    http_close(&hub);
    retention_close(&hub);
    intake_close(&hub);
    vigil_close(&hub);
    teller_close(&hub);
    prober_close(&hub);
    notifier_close(&hub);
    metrics_close(&hub);
    suspects_close(&hub);
    outcomes_close(&hub);
    trends_close(&hub);
    topology_close(&hub);
    drainer_close(&hub);
    job_lookup_close(&hub);
    slurm_close(&hub);
    roster_close(&hub);
    shelf_close(&hub);
    store_close(&hub.store);
    service_close(&hub.service);
    return 0;
}
