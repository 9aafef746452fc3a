/* How often the hub polls slurmctld, and for what. Times are on the steady clock. */
#pragma once

#include "hub/policy/cluster.h"

/* The time from one poll to the next, after `failures` failed polls in a row. It starts at one
 * second and doubles, up to six times `interval` or 30 s if that is less, but not under
 * `interval`. */
int64_t polling_delay(int64_t interval, int failures);

/* What one poll asks for. */
enum poll_scope {
    POLL_COMMANDS, /* slurmctld's count of admins' commands, and POLL_NODES only if that changed */
    POLL_NODES,    /* the nodes if they changed, and only then the partitions and the config */
    POLL_CHANGES,  /* each of the three that changed */
    POLL_ALL,      /* all three, in case slurmctld's clock was set back */
};

/* When each of the wider scopes was last used. Start it as {0}, and reset it after a failure. */
struct polling {
    int64_t changes_at, all_at;
};

/* What the hub needs of a poll. */
enum poll_need {
    NEED_COMMANDS, /* to notice what admins do; Slurm's own changes can wait for a minute */
    NEED_STATES,   /* to notice every change of a node's state */
    NEED_VIEW,     /* an action or an answer depends on it */
};

/* The need of a regular poll, from the nodes' states. `now` is on the wall clock. slurmctld counts
 * every job's start and end as a change, and then sends all nodes. So that is asked for only on a
 * small cluster, or while Slurm may be about to change a node that matters to the policy. */
enum poll_need polling_need(const struct cluster *cluster, int64_t now);

/* Chooses the scope of a poll that begins now. */
enum poll_scope polling_begin(struct polling *polling, enum poll_need need, int64_t now);
