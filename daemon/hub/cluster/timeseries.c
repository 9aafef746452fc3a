/* The nodes' readings over time. They are kept in memory, in a number of points that the whole
 * cluster shares. A heartbeat writes nothing: each node's series is saved once an hour, a few nodes
 * at a time, and when the hub stops. */
#include "hub/cluster/timeseries.h"

#include "base/clock.h"
#include "hub/cluster/node_session.h"
#include "hub/cluster/node_table.h"
#include "hub/core/service.h"
#include "hub/db/db.h"
#include "hub/db/nodes.h"

#define CLUSTER_POINTS 1500000 /* of 12 bytes */
#define MAX_NODE_POINTS 2000
#define MAX_KEEP (7 * DAY)
#define SAVE_AFTER HOUR
#define SAVE_INTERVAL (10 * SECOND)
#define NODES_SAVED_AT_ONCE 100

static struct {
    struct event *timer;
    struct names names; /* of the readings */
} timeseries;

static struct series_rules rules_of(void)
{
    const struct config *config = hub_config();
    int64_t share = CLUSTER_POINTS / max64((int64_t)node_table()->nodes.count, 1);
    return (struct series_rules){.names = &timeseries.names,
                                 .points = (size_t)min64(share, MAX_NODE_POINTS),
                                 .gap = config_silent_after(config) / SECOND + 1,
                                 .keep = min64(config->keep, MAX_KEEP) / SECOND + 1};
}

static struct series *series_of(const struct node *node)
{
    struct node_session *session = session_of(node);
    struct series_rules rules = rules_of();
    if (session->series_loaded)
        return &session->series;
    session->series_loaded = true;
    auto_buf struct buf bytes = {0};
    db_series_load(node, &bytes);
    if (bytes.length)
        series_decode(&session->series, &rules, bytes.data, bytes.length);
    return &session->series;
}

void timeseries_add(const struct node *node)
{
    struct node_session *session = session_of(node);
    if (!session->readings.present)
        return;
    struct series *series = series_of(node);
    struct series_rules rules = rules_of();
    int64_t now = clock_wall() / SECOND;
    array_each (reading, &session->readings)
        series_add(series, &rules, reading->name, reading->value, now);
    series_trim(series, &rules, now);
    if (!session->series_unsaved)
        session->series_unsaved = clock_steady();
}

static void save_node(const struct node *node)
{
    auto_buf struct buf bytes = {0};
    series_encode(&session_of(node)->series, &bytes);
    session_of(node)->series_unsaved = 0;
    db_series_store(node, &bytes);
}

static void save(int64_t unsaved_since, size_t most)
{
    size_t saved = 0;
    array_each (node, &node_table()->nodes) {
        int64_t since = session_of(node)->series_unsaved;
        if (!since || since > unsaved_since || saved == most)
            continue;
        if (!saved++)
            db_begin(false);
        save_node(node);
    }
    if (!saved)
        return;
    db_series_prune(clock_wall() - rules_of().keep * SECOND);
    db_commit();
}

static void on_timer(void)
{
    save(clock_steady() - SAVE_AFTER, NODES_SAVED_AT_ONCE);
    timer_set(timeseries.timer, SAVE_INTERVAL);
}

void timeseries_open(void)
{
    timeseries.timer = hub_timer(on_timer);
    timer_set(timeseries.timer, SAVE_AFTER);
}

void timeseries_save(void)
{
    save(INT64_MAX, SIZE_MAX);
}

void timeseries_close(void)
{
    event_free(timeseries.timer);
    names_free(&timeseries.names);
}

const struct series *timeseries_get(const struct node *node)
{
    struct series *series = series_of(node);
    struct series_rules rules = rules_of();
    series_trim(series, &rules, clock_wall() / SECOND);
    return series;
}
