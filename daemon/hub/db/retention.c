/* Deletes old rows, a few milliseconds at a time. Actions are few, and are kept for ever. So is
 * each node's latest stream, whose events it may still send again. */
#include "hub/db/retention.h"

#include "base/clock.h"
#include "hub/core/service.h"
#include "hub/db/hits.h"
#include "hub/db/incidents.h"
#include "hub/db/inventory.h"
#include "hub/db/store.h"
#include "hub/db/successes.h"

#define INTERVAL (10 * SECOND)
#define STREAMS_INTERVAL HOUR
#define TIME_SLICE 10 /* ms of work; a pause three times as long follows */
#define ROWS_PER_DELETE 200
#define MIN_INVENTORY_AGE (400 * DAY) /* of replaced values, and of the successes that had them */
/* When the database is full, troubled steps are kept this many times as long as the others. */
#define TROUBLED_AGE_FACTOR 8

static struct {
    struct event *timer;
    int64_t streams_due;
    int64_t clock_gap; /* from the steady clock to the wall clock, at the start */
} retention;

static bool deleted_some(struct store *store)
{
    return sqlite3_changes(store->db) > 0 && !store->error.length;
}

static bool prune_old(struct store *store, int64_t before)
{
    store_run(
        store,
        "DELETE FROM step WHERE key = (SELECT key FROM step WHERE troubled IN (0, 1) AND time < ?)",
        NUMBER(before));
    if (deleted_some(store))
        return true;
    store_run(store, "DELETE FROM past WHERE id IN (SELECT id FROM past WHERE time < ? LIMIT ?)",
              NUMBER(before), NUMBER(ROWS_PER_DELETE));
    if (deleted_some(store))
        return true;
    db_incidents_prune(before, ROWS_PER_DELETE);
    if (deleted_some(store))
        return true;
    db_slow_jobs_prune(before, ROWS_PER_DELETE);
    if (deleted_some(store))
        return true;
    store_run(store,
              "DELETE FROM outcome WHERE rowid IN"
              " (SELECT rowid FROM outcome WHERE started < ? LIMIT ?)",
              NUMBER(before), NUMBER(ROWS_PER_DELETE));
    return deleted_some(store);
}

static int64_t bytes_used(struct store *store)
{
    return (store_number(store, 0, "PRAGMA page_count", {0}) -
            store_number(store, 0, "PRAGMA freelist_count", {0})) *
           store_number(store, 0, "PRAGMA page_size", {0});
}

static bool evict_oldest_step(struct store *store, int64_t now)
{
    int64_t oldest = store_number(store, 0, "SELECT min(time) FROM step WHERE troubled = 0", {0});
    int64_t before = oldest ? now - max64(now - oldest, 0) * TROUBLED_AGE_FACTOR : INT64_MAX;
    store_run(store,
              "DELETE FROM step WHERE key = (SELECT key FROM step WHERE troubled = 1 AND time < ?)",
              NUMBER(before));
    if (!deleted_some(store))
        store_run(
            store,
            "DELETE FROM step WHERE key = (SELECT key FROM step WHERE troubled = 0 AND time = ?)",
            NUMBER(oldest));
    return deleted_some(store);
}

/* `suspects` reads only the latest. */
static bool prune_outcomes(struct store *store)
{
    store_run(store,
              "DELETE FROM outcome WHERE rowid IN (SELECT rowid FROM outcome"
              " WHERE rowid < (SELECT max(rowid) FROM outcome) - ? LIMIT ?)",
              NUMBER(4 * MAX_OUTCOMES), NUMBER(ROWS_PER_DELETE));
    return deleted_some(store);
}

static bool prune_inventory(struct store *store, int64_t before)
{
    db_inventory_prune(before, ROWS_PER_DELETE);
    if (deleted_some(store))
        return true;
    db_successes_prune(before, ROWS_PER_DELETE);
    return deleted_some(store);
}

static void on_timer(void)
{
    struct store *store = &database;
    const struct config *config = hub_config();
    /* A clock that jumps forward must not expire everything. */
    int64_t began = clock_steady(), now = min64(clock_wall(), began + retention.clock_gap);
    bool more = true;
    store_begin(store, false);
    while (more && clock_steady() < began + TIME_SLICE)
        more = prune_old(store, now - config->keep) || prune_outcomes(store) ||
               prune_inventory(store, now - max64(config->keep, MIN_INVENTORY_AGE)) ||
               (bytes_used(store) > config->database_max && evict_oldest_step(store, now));
    if (!more && began >= retention.streams_due) {
        retention.streams_due = began + min64(config->keep, STREAMS_INTERVAL);
        store_run(store,
                  "DELETE FROM stream WHERE time < ? AND"
                  " time < (SELECT max(time) FROM stream AS own WHERE own.node = stream.node)",
                  NUMBER(now - config->keep));
    }
    more &= store_commit(store) == 0;
    timer_set(retention.timer, more ? 3 * (clock_steady() - began) : min64(config->keep, INTERVAL));
}

void retention_open(void)
{
    retention.streams_due = 0;
    retention.clock_gap = clock_wall() - clock_steady();
    retention.timer = hub_timer(on_timer);
    timer_set(retention.timer, 0);
}

void retention_close(void)
{
    event_free(retention.timer);
}
