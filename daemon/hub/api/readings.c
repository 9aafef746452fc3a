/* GET /v1/readings: one node's readings over time. */
#include <math.h>

#include "base/clock.h"
#include "hub/api/node_select.h"
#include "hub/api/routes.h"
#include "hub/cluster/node_table.h"
#include "hub/cluster/timeseries.h"
#include "hub/http/request.h"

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
    if (!node_select(request, name, &nodes))
        return;
    free(nodes.at);
    const struct node *node = cluster_find(node_table(), name);
    if (!node) {
        request_refuse(request, MHD_HTTP_BAD_REQUEST, "%.200s is not one node", name);
        return;
    }
    const struct series *series = timeseries_get(node);
    json_object *reply = json_object_new_object(), *list = json_set_list(reply, "readings");
    array_each (trace, series)
        describe(trace, json_append_object(list));
    json_set_number(reply, "now", clock_wall());
    request_answer(request, reply);
}
