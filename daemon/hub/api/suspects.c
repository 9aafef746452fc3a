/* GET /v1/suspects: the nodes that are in more failed jobs than chance allows. */
#include "hub/api/node_select.h"
#include "hub/api/routes.h"
#include "hub/cluster/node_table.h"
#include "hub/core/privacy.h"
#include "hub/http/request.h"
#include "hub/slurm/view.h"
#include "hub/suspects/suspect_search.h"

static json_object *reply_for(const struct request *request, const struct indexes *nodes)
{
    const struct suspects_reply *all = &suspect_search_result()->answer;
    CLEANUP(suspects_reply_free) struct suspects_reply chosen = {all->jobs, all->failed};
    array_each (finding, &all->findings)
        if (node_table_names_any(finding->nodes, nodes))
            findings_copy(&chosen.findings, finding);
    json_object *reply = codec_encode(&suspects_reply_schema, &chosen);
    json_object *private =
        slurm_hides(request->uid, PRIVATE_JOBS) ? json_list(reply, "findings") : NULL;
    json_each (finding, private) {
        json_object *evidence = json_member(finding, "evidence", json_type_object);
        if (evidence)
            json_object_object_del(evidence, "jobs");
    }
    return reply;
}

void serve_suspects(struct request *request)
{
    const struct suspect_result *result = suspect_search_result();
    struct indexes nodes = {0};
    if (!node_select(request, request_argument(request, "of"), &nodes))
        return;
    bool accepts_cached = request->via_web_token || !is_admin(request->uid);
    bool fresh = result->as_of >= request->arrived ||
                 (accepts_cached && request->arrived < result->cached_until);

    if (!fresh)
        suspect_search_begin();
    if (fresh && result->succeeded)
        request_answer(request, reply_for(request, &nodes));
    else if (fresh || !request_wait(request, TOPIC_JOBS, SUSPECTS_DEADLINE))
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE,
                       "the hub ran out of time or memory while it searched for suspects");
    free(nodes.at);
}
