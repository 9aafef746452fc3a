/* A node's state and reason, as the command, the web page and the metrics show them. */
#pragma once

#include "proto/json.h"

/* The name of the first of these states that applies, or "serving". */
static inline const char *node_state_name(bool drained, bool down, bool absent, bool would_drain)
{
    return drained       ? "drained"
           : down        ? "down"
           : absent      ? "absent"
           : would_drain ? "would-drain"
                         : "serving";
}

/* The same for a node in a reply from /v1/status or /v1/node. */
static inline const char *node_state_from_json(json_object *node)
{
    return node_state_name(json_flag(node, "drained"), json_flag(node, "down"),
                           json_flag(node, "absent"), json_flag(node, "would_drain"));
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
