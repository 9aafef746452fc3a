/* A node's state and reason, as the command, the web page and the metrics show them. */
#pragma once

#include "proto/reply_status.h"

/* A node is in the first of these states that applies. */
enum node_state {
    NODE_DRAINED,
    NODE_DOWN,
    NODE_ABSENT,
    NODE_WOULD_DRAIN,
    NODE_SERVING,
    NODE_STATES
};

/* The state's public name. */
static inline const char *node_state_name(enum node_state state)
{
    static const char *const names[NODE_STATES] = {"drained", "down", "absent", "would-drain",
                                                   "serving"};
    return names[state];
}

/* The state of a node with these flags. */
static inline enum node_state node_state_choose(bool drained, bool down, bool absent,
                                                bool would_drain)
{
    return drained       ? NODE_DRAINED
           : down        ? NODE_DOWN
           : absent      ? NODE_ABSENT
           : would_drain ? NODE_WOULD_DRAIN
                         : NODE_SERVING;
}

/* The name of the state of a node in a reply from /v1/status or /v1/node. */
static inline const char *node_row_state(const struct node_row *node)
{
    return node_state_name(
        node_state_choose(node->drained, node->down, node->absent, node->would_drain));
}

/* Writes Slurm's reason, or if that is NULL or empty, the codes of the node's findings. */
static inline void node_reason_write(const char *reason, const struct names *node_codes,
                                     struct buf *out)
{
    if (reason && *reason)
        buf_puts(out, reason);
    else
        for (size_t i = 0; i < node_codes->count; i++)
            buf_printf(out, "%s%s", i ? ", " : "", node_codes->at[i]);
}
