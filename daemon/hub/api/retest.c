/* POST /v1/test: starts the tests of `rollcall resume --test`, or says how far they have come. */
#include "base/clock.h"
#include "base/user.h"
#include "hub/api/node_select.h"
#include "hub/api/routes.h"
#include "hub/cluster/node_table.h"
#include "hub/core/service.h"
#include "hub/db/db.h"
#include "hub/drain/retests.h"
#include "hub/slurm/view.h"

#define CONFLICT_RETRY (SECOND / 4)

/* False if it has refused the request, or made it wait for the end of an earlier test. */
static bool are_free(struct request *request, const struct indexes *nodes)
{
    const struct node *taken = NULL;
    bool running = false;
    array_each (index, nodes) {
        const struct node *node = &node_table()->nodes.at[*index];
        enum retest_conflict conflict = retests_conflict(node, request->arrived);
        if (conflict != CONFLICT_NONE && !running)
            taken = node;
        running |= conflict == CONFLICT_RUNNING;
    }
    int64_t limit = min64(clock_steady() - request->arrived + CONFLICT_RETRY, 2 * SLURM_DEADLINE);
    if (running)
        request_refuse(request, MHD_HTTP_CONFLICT, "%s is being tested already", taken->name);
    else if (taken && !request_wait(request, TOPIC_OWN, limit))
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE,
                       "the hub is still cleaning up after the last test of %s", taken->name);
    return !taken;
}

/* Returns the batch's id, or 0 if it has refused the request or made it wait. */
static int64_t begin(struct request *request, const struct retest_request *asked)
{
    struct indexes nodes = {0};
    int64_t id = 0;
    if (hub_config()->drain == DRAIN_OFF)
        request_refuse(request, MHD_HTTP_CONFLICT, "rollcall.conf says drain = off; use scontrol");
    else if (!node_select(request, text_or(asked->nodes, ""), &nodes))
        return 0;
    else if (slurm_error())
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "the hub cannot reach slurmctld: %s",
                       slurm_error());
    else if (are_free(request, &nodes))
        id = retests_begin(&nodes, user_name(request->uid).text, asked->reason);
    if (id == -ENOENT)
        request_refuse(request, MHD_HTTP_CONFLICT,
                       "%.200s: in service already; to test a node, drain it first", asked->nodes);
    else if (id < 0)
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE,
                       "the hub cannot store the test, so it was not run: %s", db_error());
    free(nodes.at);
    return max64(id, 0);
}

void serve_test(struct request *request)
{
    struct retest_request asked = {0};
    struct retest_reply reply = {0};
    codec_decode(&retest_request_schema, &asked, request->body, NULL);
    int64_t id = asked.id ? asked.id : begin(request, &asked);
    if (id && retests_poll(id, asked.cancel, &reply))
        request_answer(request, codec_encode(&retest_reply_schema, &reply));
    else if (id)
        request_refuse(request, MHD_HTTP_GONE, "the hub has restarted, and has given up the test");
    codec_free(&retest_request_schema, &asked);
    codec_free(&retest_reply_schema, &reply);
}
