/* GET /v1/inventory: which nodes have which kernel, firmware or driver. The nodes are read a few
 * milliseconds at a time, so that the hub's other work goes on. */
#include "base/clock.h"
#include "hub/api/node_select.h"
#include "hub/api/routes.h"
#include "hub/cluster/inventory_survey.h"
#include "hub/cluster/node_table.h"
#include "hub/drain/controller.h"

#define TIME_SLICE 10 /* ms */

/* A request's progress. It has names, since the node table may be rebuilt between two slices. */
struct listing {
    struct names nodes;
    struct inventory_survey survey;
};

static void free_listing(void *context)
{
    struct listing *listing = context;
    names_free(&listing->nodes);
    inventory_survey_free(&listing->survey);
    free(listing);
}

/* False if the request has been refused, or waits. */
static bool begin(struct request *request)
{
    auto_buf struct buf why = {0};
    struct inventory_choice choice;
    struct indexes nodes = {0};
    if (inventory_choose(&choice, request_argument(request, "fields"), &why) < 0) {
        request_refuse(request, MHD_HTTP_BAD_REQUEST, "%s", buf_text(&why));
        return false;
    }
    if (!node_select(request, request_argument(request, "of"), &nodes))
        return false;
    struct listing *listing = request->context = xcalloc(1, sizeof *listing);
    request->free_context = free_listing;
    listing->survey.choice = choice;
    array_each (index, &nodes)
        names_add(&listing->nodes, node_table()->nodes.at[*index].name);
    free(nodes.at);
    return true;
}

/* Makes the request go on after the loop's other events. False if it cannot wait. */
static bool yield(struct request *request)
{
    int64_t pause = drain_has_priority() ? 10 * TIME_SLICE : 2;
    return request_wait(request, TOPIC_OWN, clock_steady() - request->arrived + pause);
}

void serve_inventory(struct request *request)
{
    if (!request->context && !begin(request))
        return;
    struct listing *listing = request->context;
    struct inventory_survey *survey = &listing->survey;
    for (int64_t began = clock_steady(); survey->rows.count < listing->nodes.count;) {
        if (clock_steady() >= began + TIME_SLICE && yield(request))
            return;
        const char *name = listing->nodes.at[survey->rows.count];
        const struct node *node = cluster_find(node_table(), name);
        struct inventory_state state;
        db_inventory_load(name, INVENTORY_NOW, &state);
        inventory_survey_add(survey, name, node && node->has_reported, &state);
    }
    CLEANUP(inventory_reply_free) struct inventory_reply reply = {0};
    inventory_survey_unify(survey);
    inventory_survey_group(survey, &reply);
    json_object *object = codec_encode(&inventory_reply_schema, &reply);
    json_set_list(object, "findings");
    request_answer(request, object);
}
