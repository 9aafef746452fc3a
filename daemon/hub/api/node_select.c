#include "hub/api/node_select.h"

#include "hub/cluster/node_table.h"
#include "hub/drain/controller.h"
#include "hub/http/request.h"
#include "hub/slurm/view.h"

bool refuse_if_private(struct request *request, enum private_data subject)
{
    static const char *const names[] = {"jobs", "nodes", "events"};
    if (!slurm_hides(request->uid, subject))
        return false;
    if (slurm_view())
        request_refuse(request, MHD_HTTP_FORBIDDEN,
                       "Slurm's PrivateData keeps %s from users here, and so does Rollcall",
                       names[subject]);
    else
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE,
                       "the hub has not reached slurmctld yet");
    return true;
}

static bool choose(struct request *request, const char *text, bool *chosen)
{
    const struct cluster *cluster = node_table();
    auto_names struct names names = {0};
    int error = hostlist_expand(&names, text);
    if (error || !names.count) {
        request_refuse(request, MHD_HTTP_BAD_REQUEST, "\"%.200s\" %s", text,
                       error == -E2BIG ? "names too many nodes"
                                       : "is not a list of nodes or modules, such as n[1-4,7]");
        return false;
    }
    array_each (name, &names) {
        const struct node *node = cluster_find(cluster, *name);
        const struct group *module = node ? NULL : groups_find(&cluster->modules, *name);
        if (!node && !module) {
            request_refuse(request, MHD_HTTP_BAD_REQUEST, "there is no node or module named %s",
                           *name);
            return false;
        }
        if (node)
            chosen[node - cluster->nodes.at] = true;
        else
            array_each (index, &module->members)
                chosen[*index] = true;
    }
    return true;
}

bool node_select(struct request *request, const char *text, struct indexes *nodes)
{
    if (drain_refresh(request))
        return false;
    auto_free bool *chosen = xcalloc(node_table()->nodes.count + 1, sizeof *chosen);
    if (!slurm_view()) {
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE,
                       "the hub has not reached slurmctld yet: %s",
                       text_or(slurm_error(), "it is still asking"));
        return false;
    }
    if (refuse_if_private(request, PRIVATE_NODES) || (text && !choose(request, text, chosen)))
        return false;
    for (size_t i = 0; i < node_table()->nodes.count; i++)
        if (!text || chosen[i])
            indexes_add(nodes, i);
    return true;
}
