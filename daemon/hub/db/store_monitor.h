/* Checks the database's files every second. After a loss it recovers what it can, stores the holds
 * and mutes again from memory, and reports the loss. */
#pragma once

#include "hub/policy/cluster.h"

/* Starts the checks. The holds are those of `cluster`, which must outlive the monitor. */
void store_monitor_open(struct cluster *cluster);

/* Checks now, and recovers if need be. */
void store_monitor_check(void);

/* Adds hub.database-lost while an admin must act, or else hub.database-recovered for a day. */
void store_monitor_findings(struct findings *out);

/* Checks a last time, so that a restart loses nothing. Call it while the nodes are still loaded. */
void store_monitor_close(void);
