/* Writes the beginning and the end of each outage to the history, from which admins are notified.
 * The history is also where a restarted hub finds the outages that are still open. */
#pragma once

/* Looks at the latest findings of the policy, and writes the entries that are due. */
void outage_log_update(void);

/* Frees the open outages. */
void outage_log_close(void);
