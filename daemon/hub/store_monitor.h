/* Checks the database's files every second. After a loss it recovers what it can, stores the holds
 * and mutes again from memory, and reports the loss. */
#pragma once

#include "finding/finding.h"
#include "store_files.h"

struct hub;

struct store_monitor {
    struct event *timer;
    enum store_loss loss; /* the latest */
    char *lost_path;      /* the database that it happened to */
    int64_t noticed_at;   /* on the wall clock */
    struct buf error;     /* empty unless recovery has failed so far */
    bool unrecorded;      /* the loss is not in the history yet */
};

/* Starts the checks. */
void store_monitor_open(struct hub *hub);

/* Checks now, and recovers if need be. */
void store_monitor_check(struct hub *hub);

/* Adds hub.database-lost while an admin must act, or else hub.database-recovered for a day. */
void store_monitor_findings(const struct hub *hub, struct findings *out);

/* Checks a last time, so that a restart loses nothing. Call it while the nodes are still loaded. */
void store_monitor_close(struct hub *hub);
