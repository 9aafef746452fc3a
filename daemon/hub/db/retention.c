/* Keeps the database within `keep` and `database_max`, a few milliseconds at a time.
 *
 * Actions are few, and are kept for ever. So is a node's latest stream, which it may still send.
 */
#include "hub/db/retention.h"

#include "base/clock.h"
#include "hub/core/service.h"
#include "hub/db/store.h"

#define INTERVAL (10 * SECOND)
#define STREAMS_INTERVAL HOUR
#define TURN 10 /* of work; a pause of three times as long follows */
#define ROWS 200
/* For lack of room, steps that went wrong go when they are this many times as old as the others. */
#define TROUBLE_OUTLIVES 8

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
              NUMBER(before), NUMBER(ROWS));
    if (deleted_some(store))
        return true;
    store_run(store,
              "DELETE FROM outcome WHERE rowid IN"
              " (SELECT rowid FROM outcome WHERE started < ? LIMIT ?)",
              NUMBER(before), NUMBER(ROWS));
    return deleted_some(store);
}

static int64_t bytes_used(struct store *store)
{
    return (store_number(store, 0, "PRAGMA page_count", {0}) -
            store_number(store, 0, "PRAGMA freelist_count", {0})) *
           store_number(store, 0, "PRAGMA page_size", {0});
}

static bool make_room(struct store *store, int64_t now)
{
    int64_t oldest = store_number(store, 0, "SELECT min(time) FROM step WHERE troubled = 0", {0});
    int64_t before = oldest ? now - max64(now - oldest, 0) * TROUBLE_OUTLIVES : INT64_MAX;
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
              NUMBER(4 * MAX_OUTCOMES), NUMBER(ROWS));
    return deleted_some(store);
}

static void on_timer(void)
{
    struct store *store = &database;
    const struct config *config = hub_config();
    /* A clock that leaps ahead must not make everything old. */
    int64_t began = clock_steady(), now = min64(clock_wall(), began + retention.clock_gap);
    bool more = true;
    store_begin(store, false);
    while (more && clock_steady() < began + TURN)
        more = prune_old(store, now - config->keep) || prune_outcomes(store) ||
               (bytes_used(store) > config->database_max && make_room(store, now));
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
    retention.clock_gap = clock_wall() - clock_steady();
    retention.timer = hub_timer(on_timer);
    timer_set(retention.timer, 0);
}

void retention_close(void)
{
    event_free(retention.timer);
}
