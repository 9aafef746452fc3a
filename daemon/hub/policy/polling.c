/* The interval, backoff and scope of the hub's polls of slurmctld. */
#include "hub/policy/polling.h"

#define CHANGES_INTERVAL MINUTE
#define ALL_INTERVAL (10 * MINUTE)
#define LONGEST_RETRY (30 * SECOND)

int64_t polling_delay(int64_t interval, int failures)
{
    if (!failures)
        return interval;
    int64_t longest = max64(interval, min64(6 * interval, LONGEST_RETRY));
    return min64(SECOND << min64(failures - 1, 20), longest);
}

enum poll_scope polling_begin(struct polling *polling, bool deciding, int64_t now)
{
    if (!polling->all_at || now - polling->all_at >= ALL_INTERVAL) {
        polling->all_at = polling->changes_at = now;
        return POLL_ALL;
    }
    if (!deciding && now - polling->changes_at < CHANGES_INTERVAL)
        return POLL_NODES;
    polling->changes_at = now;
    return POLL_CHANGES;
}
