/* rollcall-hub: opens the modules, lowest first, and runs the event loop. */
#include "hub/api/routes.h"
#include "hub/cluster/liveness.h"
#include "hub/cluster/node_table.h"
#include "hub/cluster/timeseries.h"
#include "hub/cluster/topology.h"
#include "hub/core/service.h"
#include "hub/db/backup.h"
#include "hub/db/db.h"
#include "hub/db/retention.h"
#include "hub/db/store_monitor.h"
#include "hub/drain/controller.h"
#include "hub/drain/retests.h"
#include "hub/http/request.h"
#include "hub/http/server.h"
#include "hub/jobs/hang_monitor.h"
#include "hub/jobs/outcomes.h"
#include "hub/jobs/requeuer.h"
#include "hub/jobs/slow_monitor.h"
#include "hub/jobs/step_cache.h"
#include "hub/jobs/user_messages.h"
#include "hub/notify/notifier.h"
#include "hub/report/daily.h"
#include "hub/slurm/job_lookup.h"
#include "hub/slurm/view.h"
#include "hub/suspects/auto_hunt.h"
#include "hub/suspects/suspect_search.h"

static const char help[] =
    "Usage: rollcall-hub [--config FILE] [--verbose] [--check-config | --backup FILE | --restore "
    "FILE]\n"
    "Collects what the nodes find, answers users and admins, and drains bad nodes. One runs for\n"
    "each cluster, as root or SlurmUser.\n"
    "\n"
    "  --config FILE   instead of $ROLLCALL_CONF, or rollcall.conf beside slurm.conf\n"
    "  --verbose       also log the reasons for its decisions\n"
    "  --check-config  read the config, say what is wrong with it, and exit\n"
    "  --backup FILE   write a checked copy of the database, and exit; the hub may be running\n"
    "  --restore FILE  put such a copy in the database's place, and exit; stop the hub first\n";

static void on_reload(void *context)
{
    (void)context;
    node_table_update();
    topology_refresh();
    auto_hunt_schedule();
    notifier_schedule();
}

static void on_job_looked_up(void)
{
    requests_wake(TOPIC_JOBS);
}

static void on_suspects_found(void)
{
    requests_wake(TOPIC_JOBS);
    auto_hunt_notice_suspects();
}

static void open_modules(void)
{
    retention_open();
    store_monitor_open(node_table());
    job_lookup_open(on_job_looked_up);
    topology_open(node_table_update);
    timeseries_open();
    drain_open(notifier_findings);
    retests_open();
    step_cache_open();
    outcomes_open();
    user_messages_open();
    requeuer_open();
    notifier_schedule();
    suspect_search_open(on_suspects_found);
    auto_hunt_schedule();
    daily_report_open();
    ingest_open();
}

static void close_modules(void)
{
    store_monitor_close();
    timeseries_save();
    http_close();
    metrics_close();
    ingest_close();
    daily_report_close();
    auto_hunt_close();
    suspect_search_close();
    notifier_close();
    hang_monitor_close();
    slow_monitor_close();
    requeuer_close();
    user_messages_close();
    outcomes_close();
    step_cache_close();
    retests_close();
    drain_close();
    liveness_close();
    timeseries_close();
    topology_close();
    node_table_close();
    job_lookup_close();
    slurm_view_close();
    retention_close();
    db_close();
}

int main(int argc, char **argv)
{
    hub_service = (struct service){
        .reloaded = on_reload,
        .subcommands = {{"backup", false, backup_make}, {"restore", true, backup_restore}}};
    service_open(&hub_service, argc, argv, help, NULL);
    if (db_open() < 0 || http_open(routes, db_is_corrupt) < 0)
        return 3;
    open_modules();
    log_info("version " VERSION " listens on port %d, with drain = %s",
             config_hub_port(hub_config()), drain_mode_names[hub_config()->drain]);
    service_run(&hub_service);
    close_modules();
    service_close(&hub_service);
    return 0;
}
