/* Limits each user's open requests, buffered bytes and share of the hub's CPU time. Callers without
 * a credential count as one user. Times are on the steady clock. */
#pragma once

#include <sys/types.h>

#include "base/base.h"

#define QUOTA_REQUESTS 256
#define QUOTA_BYTES (32 * MB)
#define QUOTA_CPU_DIVISOR 4          /* a user gets a quarter of the time, */
#define QUOTA_CPU_BURST (2 * SECOND) /* after a burst of this much */

/* What one request holds of its user's quota. Start it as {0}, which is charged nothing. */
struct quota_use {
    struct user_quota *quota;
    int64_t bytes;
};

/* Counts a new request. False if the user is over a limit. */
bool rate_limit_enter(struct quota_use *use, uid_t uid, int64_t now);

/* Charges CPU time, and bytes that are held until the request ends. */
void rate_limit_charge(struct quota_use *use, int64_t cpu, int64_t bytes, int64_t now);

/* Ends a request. */
void rate_limit_leave(struct quota_use *use);

/* Forgets all users. No request may be open. */
void rate_limit_close(void);
