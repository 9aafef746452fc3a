/* POST /v1/hunt: a hunt's result. An admin's may drain the nodes until someone resumes them. Anyone
 * else's only adds a note to the nodes' events. */
#include "base/clock.h"
#include "base/user.h"
#include "hub/api/history.h"
#include "hub/api/routes.h"
#include "hub/cluster/node_table.h"
#include "hub/core/privacy.h"
#include "hub/core/service.h"
#include "hub/db/actions.h"
#include "hub/db/db.h"
#include "hub/db/nodes.h"
#include "hub/drain/controller.h"
#include "hub/http/request.h"

#define MAX_CULPRITS 16
#define MAX_NODES 256

static void find_nodes(const struct finding *finding, struct indexes *nodes)
{
    auto_names struct names names = {0};
    const struct evidence *name =
        text_equal(finding->code, CODE_MODULE_FAILING) ? finding_evidence(finding, "module") : NULL;
    const struct group *module =
        name && name->text ? groups_find(&node_table()->modules, name->text) : NULL;
    if (module)
        array_each (index, &module->members)
            indexes_add(nodes, *index);
    else if (hostlist_expand(&names, text_or(finding->nodes, "")) == 0 && names.count <= MAX_NODES)
        array_each (each, &names)
            if (cluster_find(node_table(), *each))
                indexes_add(nodes,
                            (size_t)(cluster_find(node_table(), *each) - node_table()->nodes.at));
}

/* Stores none of the user's text, and at most one note an hour for each user and node. */
static void add_notes(struct request *request, const struct finding *finding,
                      const struct indexes *nodes)
{
    auto_free char *note = text_format(
        "hunt: a user's program failed with this %s (uid %u)",
        text_equal(finding->code, CODE_MODULE_FAILING) ? "module" : "node", request->uid);
    db_begin(false);
    array_each (index, nodes) {
        const struct node *node = &node_table()->nodes.at[*index];
        if (!db_node_has_note(node, note, clock_wall() - HOUR))
            db_node_add_note(node, clock_wall(), note);
    }
    db_commit();
}

/* Takes ownership of the nodes. Returns the id in the history, or a negative errno. */
static int64_t drain(struct request *request, const struct finding *finding, struct indexes *nodes)
{
    CLEANUP(plan_free) struct plan plan = {0};
    struct action *action =
        plan_add(&plan, VERB_DRAIN, HOLD_ADMIN, finding->code, finding->summary);
    action->nodes = *nodes;
    *nodes = (struct indexes){0};
    findings_copy(&action->evidence, finding);
    return drain_submit(action, user_name(request->uid).text);
}

/* Leaves the last action's id in `mark`, and the number of actions in `asked`. */
static void apply_results(struct request *request, bool draining)
{
    auto_findings struct findings found = {0};
    json_findings(request->body, &found);
    for (size_t i = 0; i < found.count && i < MAX_CULPRITS && request->mark >= 0; i++) {
        const struct finding *finding = &found.at[i];
        struct indexes nodes = {0};
        bool pair = text_equal(finding->code, CODE_NODE_FAILING_PAIR);
        if (pair || text_equal(finding->code, CODE_NODE_FAILING) ||
            text_equal(finding->code, CODE_MODULE_FAILING))
            find_nodes(finding, &nodes);
        /* Each node of a pair works without the other, so neither is drained. */
        if (nodes.count && draining && !pair) {
            request->mark = drain(request, finding, &nodes);
            request->asked++;
        } else if (nodes.count) {
            add_notes(request, finding, &nodes);
        }
        free(nodes.at);
    }
}

void serve_hunt(struct request *request)
{
    bool draining = json_flag(request->body, "drain");
    if (draining && !is_admin(request->uid)) {
        request_refuse(
            request, MHD_HTTP_FORBIDDEN,
            "only admins may drain; without --drain, the result is kept as a lead for them");
        return;
    }
    if (draining && hub_config()->drain == DRAIN_OFF) {
        request_refuse(request, MHD_HTTP_CONFLICT, "rollcall.conf says drain = off");
        return;
    }
    if (!request->mark)
        apply_results(request, draining);
    if (request->mark < 0)
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE,
                       "the hub cannot store the action, so it was not taken");
    else if (!db_action_is_pending(request->mark) ||
             !request_wait(request, TOPIC_SLURM, 2 * SLURM_DEADLINE))
        request_answer(request, request->mark
                                    ? history_encode(request, request->mark, NULL, request->asked)
                                    : json_object_new_object());
}
