/* How often the hub polls slurmctld, and for what. Times are on the steady clock. */
#pragma once

#include "base/base.h"

/* The time from one poll to the next, after `failures` failed polls in a row. It starts at one
 * second and doubles, up to six times `interval` or 30 s if that is less, but not under
 * `interval`. */
int64_t polling_delay(int64_t interval, int failures);

/* What one poll asks for. */
enum poll_scope {
    POLL_NODES,   /* the nodes if they changed, and only then the partitions and the config */
    POLL_CHANGES, /* each of the three that changed */
    POLL_ALL,     /* all three, in case slurmctld's clock was set back */
};

/* When each of the wider scopes was last used. Start it as {0}, and reset it after a failure. */
struct polling {
    int64_t changes_at, all_at;
};

/* Chooses the scope of a poll that begins now. `deciding` says that an action or an answer
 * depends on it. */
enum poll_scope polling_begin(struct polling *polling, bool deciding, int64_t now);
