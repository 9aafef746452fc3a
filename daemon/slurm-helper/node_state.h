/* What the flags of one of Slurm's node records mean to Rollcall. */
#pragma once

#include <slurm/slurm.h>

#include "base/text.h"
#include "finding/finding.h"

/* Whether it is DRAIN or FAIL. */
static inline bool is_drained(const node_info_t *node)
{
    return node->node_state & (NODE_STATE_DRAIN | NODE_STATE_FAIL);
}

/* Whether it is DOWN. */
static inline bool is_down(const node_info_t *node)
{
    return (node->node_state & NODE_STATE_BASE) == NODE_STATE_DOWN;
}

/* Whether power saving has turned it off, or is turning it off or on. */
static inline bool is_suspended(const node_info_t *node)
{
    return node->node_state &
           (NODE_STATE_POWERED_DOWN | NODE_STATE_POWERING_DOWN | NODE_STATE_POWERING_UP);
}

/* Whether Slurm expects the machine to be up. */
static inline bool is_running(const node_info_t *node)
{
    return (node->node_state & NODE_STATE_BASE) != NODE_STATE_FUTURE && !is_suspended(node) &&
           !(node->node_state & NODE_STATE_REBOOT_ISSUED);
}

/* Whether its daemon may be silent with no fault: it is not up, or is in maintenance. */
static inline bool is_absent(const node_info_t *node)
{
    return !is_running(node) || node->node_state & NODE_STATE_MAINT;
}

/* Whether it is off, with no change of power pending and no maintenance. */
static inline bool is_powered_down(const node_info_t *node)
{
    return node->node_state & NODE_STATE_POWERED_DOWN &&
           !(node->node_state & (NODE_STATE_POWERING_DOWN | NODE_STATE_POWERING_UP |
                                 NODE_STATE_POWER_UP | NODE_STATE_MAINT));
}

/* Whether Rollcall set its reason. Only an admin sets FAIL, whatever the reason. */
static inline bool is_ours(const node_info_t *node)
{
    return text_after(node->reason, REASON_PREFIX) && !(node->node_state & NODE_STATE_FAIL);
}

/* Whether a node that Rollcall holds runs a job. Others are left out, or the view would change with
 * every job. */
static inline bool is_busy(const node_info_t *node)
{
    uint32_t base = node->node_state & NODE_STATE_BASE;
    return is_ours(node) && (base == NODE_STATE_ALLOCATED || base == NODE_STATE_MIXED ||
                             node->node_state & NODE_STATE_COMPLETING);
}
