#include "base/clock.h"
#include "hub.h"

#define CHECK_INTERVAL SECOND
#define RETRY_INTERVAL (30 * SECOND)
#define REPORTED_FOR DAY

static const struct {
    const char *event, *outcome;
} descriptions[] = {
    [STORE_DELETED] = {"was deleted or moved", "the hub saved all of it again"},
    [STORE_REPLACED] = {"was replaced by another file", "the hub saved all of its own"},
    [STORE_LOG_DELETED] = {"lost its -wal or -shm file", "the hub saved all of it again"},
    [STORE_LOG_TRUNCATED] = {"had its -wal file truncated",
                             "the latest jobs and history are lost, but holds and mutes are kept"},
    [STORE_OVERWRITTEN] = {"was truncated or overwritten",
                           "jobs and history are lost, but holds and mutes are kept"},
};

void store_monitor_findings(const struct hub *hub, struct findings *out)
{
    const struct store_monitor *monitor = &hub->store_monitor;
    if (monitor->loss == STORE_INTACT)
        return;
    auto_free char *usual_path = store_path(hub->service.config.state_dir);
    bool failed = monitor->error.length, moved = !text_equal(hub->store.path, usual_path);
    if (!failed && !moved && clock_wall() - monitor->noticed_at > REPORTED_FOR)
        return;
    struct finding *finding =
        findings_add(out, failed || moved ? CODE_HUB_DATABASE_LOST : CODE_HUB_DATABASE_RECOVERED,
                     failed || moved ? SEVERITY_FAIL : SEVERITY_WARN, BLAME_SITE,
                     "the hub's database %s %s at %s; %s%s", text_or(monitor->lost_path, ""),
                     descriptions[monitor->loss].event, text_time(monitor->noticed_at).text,
                     failed ? "it cannot be saved: " : descriptions[monitor->loss].outcome,
                     buf_text(&monitor->error));
    if (failed)
        finding_advise(finding, "Do not stop the hub: it has the only copy. Make state_dir "
                                "writable, with free space; the hub keeps trying.");
    else if (moved)
        finding_advise(finding,
                       "The hub now uses %s, but a restart would use hub.db. To keep the former, "
                       "stop the hub and run rollcall-hub --restore on it.",
                       hub->store.path);
    else
        finding_advise(finding, "Find what changed the file, such as a clean-up job.");
}

/* Rows that are lost may still be referred to from memory, so their keys must not be used again. */
static void skip_lost_keys(struct store *store)
{
    static const char *const tables[] = {"step", "action", "outbox"};
    for (size_t i = 0; i < COUNT(tables); i++) {
        store_run(store,
                  "INSERT INTO sqlite_sequence SELECT ?1, 0 WHERE NOT EXISTS"
                  " (SELECT 1 FROM sqlite_sequence WHERE name = ?1)",
                  TEXT(tables[i]));
        store_run(store, "UPDATE sqlite_sequence SET seq = max(seq + 1000000, ?) WHERE name = ?",
                  NUMBER(clock_wall() / SECOND), TEXT(tables[i]));
    }
}

static void record_loss(struct hub *hub)
{
    struct store_monitor *monitor = &hub->store_monitor;
    auto_findings struct findings findings = {0};
    store_monitor_findings(hub, &findings);
    store_begin(&hub->store, true);
    if (monitor->loss == STORE_LOG_TRUNCATED || monitor->loss == STORE_OVERWRITTEN) {
        skip_lost_keys(&hub->store);
        array_each (node, &hub->cluster.nodes)
            node->hold_changed = true;
    }
    array_each (finding, &findings)
        record_action(hub, &(struct deed){.verb = "restore",
                                          .nodes = "",
                                          .code = finding->code,
                                          .reason = finding->summary,
                                          .actor = "rollcall"});
    monitor->unrecorded = record_commit_holds(hub) < 0;
}

static void recover(struct hub *hub, enum store_loss loss)
{
    struct store_monitor *monitor = &hub->store_monitor;
    auto_free char *spare_path = text_format(
        "%s/hub.db.rescued-%lld", hub->service.config.state_dir, (long long)clock_wall());
    if (!monitor->error.length)
        monitor->noticed_at = clock_wall();
    monitor->loss = loss;
    text_replace(&monitor->lost_path, hub->store.path);
    buf_clear(&monitor->error);
    int error = spare_path ? service_lock(&hub->service) : -ENOMEM;
    if (error)
        buf_printf(&monitor->error, "%s: %s", hub->service.config.state_dir, strerror(-error));
    else
        error = store_files_recover(&hub->store, loss, spare_path, &monitor->error);
    log_info("%s %s; %s%s", text_or(monitor->lost_path, ""), descriptions[loss].event,
             error ? "it cannot be saved: " : "the database is now ",
             error ? buf_text(&monitor->error) : hub->store.path);
    if (error)
        return;
    shelf_clear(hub);
    monitor->unrecorded = true;
}

void store_monitor_check(struct hub *hub)
{
    enum store_loss loss = store_files_check(&hub->store);
    if (loss != STORE_INTACT)
        recover(hub, loss);
    else
        buf_clear(&hub->store_monitor.error);
    if (hub->store_monitor.unrecorded && !hub->store.damage.length)
        record_loss(hub);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct hub *hub = context;
    store_monitor_check(hub);
    timer_set(hub->store_monitor.timer,
              hub->store_monitor.error.length ? RETRY_INTERVAL : CHECK_INTERVAL);
}

void store_monitor_open(struct hub *hub)
{
    hub->store_monitor.timer = timer_new(&hub->service, on_timer, hub);
    timer_set(hub->store_monitor.timer, CHECK_INTERVAL);
}

void store_monitor_close(struct hub *hub)
{
    store_monitor_check(hub);
    event_free(hub->store_monitor.timer);
    free(hub->store_monitor.lost_path);
    buf_free(&hub->store_monitor.error);
    hub->store_monitor = (struct store_monitor){0};
}
