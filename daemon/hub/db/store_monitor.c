#include "hub/db/store_monitor.h"

#include "base/clock.h"
#include "hub/core/service.h"
#include "hub/db/actions.h"
#include "hub/db/db.h"
#include "hub/db/nodes.h"
#include "hub/db/store.h"
#include "hub/db/store_files.h"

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

static struct {
    struct cluster *cluster;
    struct event *timer;
    enum store_loss loss; /* the latest */
    char *lost_path;      /* the database that it happened to */
    int64_t noticed_at;   /* on the wall clock */
    struct buf error;     /* empty unless recovery has failed so far */
    bool unrecorded;      /* the loss is not in the history yet */
} monitor;

void store_monitor_findings(struct findings *out)
{
    if (monitor.loss == STORE_INTACT)
        return;
    auto_free char *usual_path = store_path(hub_config()->state_dir);
    bool failed = monitor.error.length, moved = !text_equal(database.path, usual_path);
    if (!failed && !moved && clock_wall() - monitor.noticed_at > REPORTED_FOR)
        return;
    struct finding *finding =
        findings_add(out, failed || moved ? CODE_HUB_DATABASE_LOST : CODE_HUB_DATABASE_RECOVERED,
                     failed || moved ? SEVERITY_FAIL : SEVERITY_WARN, BLAME_SITE,
                     "the hub's database %s %s at %s; %s%s", monitor.lost_path,
                     descriptions[monitor.loss].event, text_time(monitor.noticed_at).text,
                     failed ? "it cannot be saved: " : descriptions[monitor.loss].outcome,
                     buf_text(&monitor.error));
    if (failed)
        finding_advise(finding, "Do not stop the hub: it has the only copy. Make state_dir "
                                "writable, with free space; the hub keeps trying.");
    else if (moved)
        finding_advise(finding,
                       "The hub now uses %s, but a restart would use hub.db. To keep the former, "
                       "stop the hub and run rollcall-hub --restore on it.",
                       database.path);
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

static void record_loss(void)
{
    auto_findings struct findings findings = {0};
    store_monitor_findings(&findings);
    db_begin(true);
    if (monitor.loss == STORE_LOG_TRUNCATED || monitor.loss == STORE_OVERWRITTEN) {
        skip_lost_keys(&database);
        array_each (node, &monitor.cluster->nodes)
            node->hold_changed = true;
    }
    array_each (finding, &findings)
        db_action_add(&(struct action_record){.verb = "restore",
                                              .nodes = "",
                                              .code = finding->code,
                                              .reason = finding->summary,
                                              .actor = "rollcall"});
    monitor.unrecorded = db_commit_holds(monitor.cluster) < 0;
}

static void recover(enum store_loss loss)
{
    auto_free char *spare_path =
        text_format("%s/hub.db.rescued-%lld", hub_config()->state_dir, (long long)clock_wall());
    if (!monitor.error.length)
        monitor.noticed_at = clock_wall();
    monitor.loss = loss;
    text_replace(&monitor.lost_path, database.path);
    buf_clear(&monitor.error);
    int error = service_lock(&hub_service);
    if (error)
        buf_printf(&monitor.error, "%s: %s", hub_config()->state_dir, strerror(-error));
    else
        error = store_files_recover(&database, loss, spare_path, &monitor.error);
    log_write(error ? LOG_ERR : LOG_WARNING, "%s %s; %s%s", monitor.lost_path,
              descriptions[loss].event, error ? "it cannot be saved: " : "the database is now ",
              error ? buf_text(&monitor.error) : database.path);
    if (error)
        return;
    database_invalidate_caches();
    monitor.unrecorded = true;
}

void store_monitor_check(void)
{
    enum store_loss loss = store_files_check(&database);
    if (loss != STORE_INTACT)
        recover(loss);
    else
        buf_clear(&monitor.error);
    if (monitor.unrecorded && !database.damage.length)
        record_loss();
}

static void on_timer(void)
{
    store_monitor_check();
    timer_set(monitor.timer, monitor.error.length ? RETRY_INTERVAL : CHECK_INTERVAL);
}

void store_monitor_open(struct cluster *cluster)
{
    monitor.cluster = cluster;
    monitor.timer = hub_timer(on_timer);
    timer_set(monitor.timer, CHECK_INTERVAL);
}

void store_monitor_close(void)
{
    store_monitor_check();
    event_free(monitor.timer);
    free(monitor.lost_path);
    buf_free(&monitor.error);
    memset(&monitor, 0, sizeof monitor);
}
