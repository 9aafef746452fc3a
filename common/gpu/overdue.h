/* Tells a driver that hangs from one that is only slow. */
#pragma once

#include "gpu/facts.h"

/* How many times probe_timeout a driver may take while programs can hold its locks. */
#define GPU_BUSY_TIMEOUTS 12

/* What has been seen of one call while it lasts. Start it as {0}. */
struct call_watch {
    int64_t call_since; /* identifies the call */
    int64_t first_seen; /* when helper_cpu was measured */
    int64_t helper_cpu; /* in milliseconds */
    bool initializing;  /* the helper has been seen to initialize a GPU */
    enum { USERS_UNKNOWN, USERS_ABSENT, USERS_PRESENT } users; /* when the short limit was met */
};

/* Whether a call has taken too long. `timeout` is probe_timeout, which scales the limits, and
 * `last` the latest reading. `live` holds proc/. Call it several times within the timeout. */
bool gpu_call_is_overdue(struct call_watch *watch, const struct gpu_call *call,
                         const struct gpu_facts *last, bool job_running, int live, int64_t timeout,
                         int64_t now);
