/* Name service lookups for event loops, with a cache.
 *
 * LDAP, SSSD and DNS can block for ever, so each lookup runs getent(1) in a child that can be
 * killed. A thread would not do: the daemons fork, and NSS modules hold locks while they wait.
 *
 * A caller waits for a new lookup for at most LOOKUP_WAIT, and all callers together for at most a
 * twentieth of the time. After that they get the previous answer, or none. Not thread-safe. */
#pragma once

#include "base/base.h"

#define LOOKUP_WAIT (SECOND / 4)
#define LOOKUP_TIMEOUT (20 * SECOND)

/* Has user.h use the cache in this process. Its forked children still ask directly. */
void lookup_cache_enable(void);

/* Whether this process has enabled the cache. */
bool lookup_cache_is_enabled(void);

/* The output of `getent DATABASE KEY`, or NULL if the key is unknown or there is no answer yet. An
 * answer older than `max_age` is looked up again. `database` must be a literal. The text is valid
 * until the next call to this module. */
const char *lookup_get(const char *database, const char *key, int64_t max_age);

/* Collects answers, kills overdue lookups and starts queued ones. Call it every few seconds. */
void lookup_poll(int64_t now);

/* Kills the running lookups, empties the cache and disables it. */
void lookup_cache_close(void);
