/* Writes the beginning and the end of each outage to the history, from which the notifier tells
 * admins. The history is also where a restarted hub finds the outages that are still open. */
#pragma once

#include "hub/policy/outage.h"

struct hub;

/* Start it as {0}, and free `outages` at the end. */
struct outage_log {
    struct outages outages;
    int64_t updated_at; /* on the steady clock; 0 until the history has been read */
};

/* Looks at the latest findings of the policy, and writes the entries that are due. */
void outage_log_update(struct outage_log *log, struct hub *hub);
