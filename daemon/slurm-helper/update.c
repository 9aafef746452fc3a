/* An update overwrites any reason and Slurm has no compare-and-swap, so the nodes are read first,
 * once for all updates. Only names from Slurm's own list are sent back to it. */
#include "slurm-helper/update.h"

#include <slurm/slurm_errno.h>

#include "base/child.h"
#include "base/clock.h"
#include "slurm-helper/node_state.h"
#include "slurm-helper/query.h"

/* What an update does to one node. */
enum change {
    CHANGE_SKIP,
    CHANGE_DONE, /* it is already as the update would leave it */
    CHANGE_APPLY,
    /* For lifting the drain of a node that is also DOWN. */
    CHANGE_REVIVE,
    CHANGE_NOT_RESPONDING,
    CHANGE_REBOOTED,
    CHANGE_COUNT
};

static bool lifts_drain(enum verb verb)
{
    return verb == VERB_RETURN || verb == VERB_RESUME;
}

/* With ReturnToService=1, Slurm revives a DOWN node only if its reason is exactly "Not responding",
 * and Rollcall's reason has replaced that. So this does what Slurm would have done: it revives the
 * node, or leaves it DOWN with the reason that Slurm would have given. */
static enum change change_for_down(const node_info_t *node)
{
    if (node->node_state & NODE_STATE_NO_RESPOND || !is_running(node))
        return CHANGE_NOT_RESPONDING;
    if (node->boot_time > node->reason_time)
        return CHANGE_REBOOTED;
    return query_returns_to_service() ? CHANGE_REVIVE : CHANGE_NOT_RESPONDING;
}

static enum change change_for(const node_info_t *node, const struct slurm_update *update)
{
    enum verb verb = update->verb;
    bool out = is_drained(node) || is_down(node), held = out && is_ours(node);
    if (verb == VERB_RELABEL && is_drained(node) && !text_or(node->reason, NULL))
        return CHANGE_APPLY; /* see node_lost_reason */
    if (verb > VERB_POWER_UP || (out && !held))
        return CHANGE_SKIP;
    if (verb == VERB_POWER_UP)
        return held && is_powered_down(node) ? CHANGE_APPLY : CHANGE_SKIP;
    if (!is_running(node) && !update->by_admin && !(lifts_drain(verb) && is_powered_down(node)))
        return CHANGE_SKIP;
    if (verb == VERB_REBOOT && (is_busy(node) || is_down(node) || is_absent(node)))
        return CHANGE_SKIP;
    if (lifts_drain(verb) && is_down(node))
        return change_for_down(node);
    if (verb == VERB_DRAIN || held)
        return CHANGE_APPLY;
    return verb == VERB_RESUME ? CHANGE_DONE : CHANGE_SKIP;
}

/* libslurm has no public call for this. ASAP, or a next state, would lift the drain before any
 * check has run. */
static bool reboot_nodes(char *list, struct slurm_result *result)
{
    char scontrol[] = SLURM_BIN_DIR "/scontrol", message[256];
    struct child child = {.deadline = clock_steady() + SLURM_DEADLINE / 2, .limit = 64 * KB};
    int error = child_run(&child, scontrol, (char *[]){scontrol, "reboot", list, NULL}, environ);
    if (child.output.data)
        child.output.data[strcspn(child.output.data, "\n")] = '\0';
    text_set(message, error ? strerror(-error) : buf_text(&child.output));
    buf_free(&child.output);
    if (error || child.status)
        text_replace(&result->error, text_or(message, "scontrol failed"));
    return !error && !child.status;
}

static bool set_state(char *list, uint32_t state, char *reason, struct slurm_result *result)
{
    update_node_msg_t message;
    slurm_init_update_node_msg(&message);
    message.node_names = list;
    message.node_state = state;
    message.reason = reason;
    if (slurm_update_node(&message) == SLURM_SUCCESS)
        return true;
    text_replace(&result->error, slurm_strerror(errno));
    return false;
}

static bool send_change(enum change change, struct names *names, const struct slurm_update *update,
                        struct slurm_result *result)
{
    auto_free char *list = hostlist_fold(names);
    if (change == CHANGE_REVIVE)
        return set_state(list, NODE_RESUME, NULL, result);
    if (change == CHANGE_REBOOTED)
        return set_state(list, NODE_STATE_UNDRAIN, "Node unexpectedly rebooted", result);
    if (change == CHANGE_NOT_RESPONDING)
        return set_state(list, NODE_STATE_UNDRAIN, "Not responding", result);
    if (update->verb == VERB_REBOOT)
        return reboot_nodes(list, result);
    if (update->verb == VERB_POWER_UP)
        return set_state(list, NODE_STATE_POWER_UP, NULL, result);
    if (lifts_drain(update->verb))
        return set_state(list, NODE_STATE_UNDRAIN, NULL, result);
    return set_state(list, NODE_STATE_DRAIN, update->reason, result);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* `stale` marks the records in `nodes` that an update has changed since they were loaded. Returns
 * false, having sent nothing, if this update names one of them. */
static bool apply_update(const struct slurm_update *update, const node_info_msg_t *nodes,
                         bool *stale, struct slurm_result *result)
{
    auto_names struct names wanted = {0};
    struct names by_change[CHANGE_COUNT] = {0};
    bool current = true;
    hostlist_expand(&wanted, text_or(update->nodes, ""));
    array_sort(&wanted, compare_names);
    for (uint32_t i = 0; wanted.count && i < nodes->record_count; i++) {
        const node_info_t *node = &nodes->node_array[i];
        if (!node->name ||
            !bsearch(&node->name, wanted.at, wanted.count, sizeof(char *), compare_names))
            continue;
        enum change change = change_for(node, update);
        names_add(&by_change[change], node->name);
        current &= !stale[i];
        stale[i] = change >= CHANGE_APPLY;
    }
    for (enum change change = CHANGE_APPLY; current && change < CHANGE_COUNT; change++)
        if (by_change[change].count && send_change(change, &by_change[change], update, result))
            array_each (name, &by_change[change])
                names_add(&by_change[change <= CHANGE_REVIVE ? CHANGE_DONE : CHANGE_SKIP], *name);
    if (current) {
        result->done = hostlist_fold(&by_change[CHANGE_DONE]);
        result->skipped = hostlist_fold(&by_change[CHANGE_SKIP]);
    }
    for (size_t i = 0; i < COUNT(by_change); i++)
        names_free(&by_change[i]);
    return current;
}

void update_nodes(const struct slurm_request *request, struct slurm_reply *reply)
{
    const node_info_msg_t *nodes = NULL;
    auto_free bool *stale = NULL;
    array_each (update, &request->updates) {
        struct slurm_result *result = array_push(&reply->results);
        while (!nodes || !apply_update(update, nodes, stale, result)) {
            nodes = query_nodes(0);
            free(stale);
            stale = xcalloc(nodes->record_count, sizeof *stale);
        }
    }
}
