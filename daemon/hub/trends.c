/* The nodes' readings over time. They are kept in memory, in a number of points that the whole
 * cluster shares. A heartbeat writes nothing: each node's series is saved once an hour, a few nodes
 * at a time, and when the hub stops. */
#include <math.h>
#include <microhttpd.h>

#include "base/clock.h"
#include "hub.h"

#define CLUSTER_POINTS 1500000 /* of 12 bytes */
#define MAX_NODE_POINTS 2000
#define TRENDS_KEEP (7 * DAY)
#define SAVE_AFTER HOUR
#define SAVE_INTERVAL (10 * SECOND)
#define NODES_SAVED_AT_ONCE 100

static struct series_rules rules_of(struct hub *hub)
{
    const struct config *config = &hub->service.config;
    int64_t share = CLUSTER_POINTS / max64((int64_t)hub->cluster.nodes.count, 1);
    return (struct series_rules){.names = &hub->trends.names,
                                 .points = (size_t)min64(share, MAX_NODE_POINTS),
                                 .gap = config_silent_after(config) / SECOND + 1,
                                 .keep = min64(config->keep, TRENDS_KEEP) / SECOND + 1};
}

static struct series *series_of(struct hub *hub, const struct node *node)
{
    struct contact *contact = contact_of(node);
    struct series_rules rules = rules_of(hub);
    if (contact->series_loaded)
        return &contact->series;
    contact->series_loaded = true;
    store_each (row, &hub->store, "SELECT series FROM trend WHERE node = ?", TEXT(node->name)) {
        const char *bytes = sqlite3_column_blob(row, 0);
        series_decode(&contact->series, &rules, bytes, (size_t)sqlite3_column_bytes(row, 0));
    }
    return &contact->series;
}

void trends_note(struct hub *hub, const struct node *node)
{
    struct contact *contact = contact_of(node);
    if (!contact->readings)
        return;
    struct series *series = series_of(hub, node);
    struct series_rules rules = rules_of(hub);
    int64_t now = clock_wall() / SECOND;
    json_object_object_foreach (contact->readings, name, value)
        if (json_object_is_type(value, json_type_int))
            series_add(series, &rules, name, json_object_get_int64(value), now);
    series_trim(series, &rules, now);
    if (!contact->series_unsaved)
        contact->series_unsaved = clock_steady();
}

static void save_node(struct hub *hub, const struct node *node)
{
    auto_buf struct buf bytes = {0};
    series_encode(&contact_of(node)->series, &bytes);
    contact_of(node)->series_unsaved = 0;
    sqlite3_stmt *statement = store_bind(&hub->store, "REPLACE INTO trend VALUES (?, ?, ?)",
                                         SQL_VALUES(TEXT(node->name), NUMBER(clock_wall())));
    if (!statement || bytes.failed)
        return;
    sqlite3_bind_blob(statement, 3, buf_text(&bytes), (int)bytes.length, SQLITE_STATIC);
    store_finish(&hub->store, statement, 0);
    sqlite3_clear_bindings(statement);
}

static void save(struct hub *hub, int64_t unsaved_since, size_t most)
{
    size_t saved = 0;
    array_each (node, &hub->cluster.nodes) {
        int64_t since = contact_of(node)->series_unsaved;
        if (!since || since > unsaved_since || saved == most)
            continue;
        if (!saved++)
            store_begin(&hub->store, false);
        save_node(hub, node);
    }
    if (!saved)
        return;
    store_run(&hub->store, "DELETE FROM trend WHERE time < ?",
              NUMBER(clock_wall() - rules_of(hub).keep * SECOND));
    record_commit(hub);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct hub *hub = context;
    save(hub, clock_steady() - SAVE_AFTER, NODES_SAVED_AT_ONCE);
    timer_set(hub->trends.timer, SAVE_INTERVAL);
}

void trends_open(struct hub *hub)
{
    hub->trends.timer = timer_new(&hub->service, on_timer, hub);
    timer_set(hub->trends.timer, SAVE_AFTER);
}

void trends_save(struct hub *hub)
{
    save(hub, INT64_MAX, SIZE_MAX);
}

void trends_close(struct hub *hub)
{
    event_free(hub->trends.timer);
    names_free(&hub->trends.names);
}

static json_object *value_to_json(float value)
{
    return json_object_new_int64(fabsf(value) < 0x1p63F ? (int64_t)value
                                 : value > 0            ? INT64_MAX
                                                        : INT64_MIN);
}

static void describe(const struct trace *trace, json_object *object)
{
    json_set_text(object, "name", trace->name);
    json_set_number(object, "until", trace->until * SECOND);
    json_object *points = json_set_list(object, "points");
    array_each (point, trace) {
        json_object *item = json_append(points, json_object_new_array());
        json_append(item, json_object_new_int64(point->time * SECOND));
        if (isnan(point->low))
            continue;
        json_append(item, value_to_json(point->low));
        json_append(item, value_to_json(point->high));
    }
}

void serve_readings(struct request *request)
{
    const char *name = text_or(request_argument(request, "name"), "");
    struct indexes nodes = {0};
    if (!roster_select(request, name, &nodes))
        return;
    free(nodes.at);
    const struct node *node = cluster_find(&request->hub->cluster, name);
    if (!node) {
        request_refuse(request, MHD_HTTP_BAD_REQUEST, "%.200s is not one node", name);
        return;
    }
    struct series *series = series_of(request->hub, node);
    struct series_rules rules = rules_of(request->hub);
    series_trim(series, &rules, clock_wall() / SECOND);
    json_object *reply = json_object_new_object(), *list = json_set_list(reply, "readings");
    array_each (trace, series)
        describe(trace, json_append_object(list));
    json_set_number(reply, "now", clock_wall());
    request_answer(request, reply);
}
