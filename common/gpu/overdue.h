/* Tells a driver that hangs from one that is only slow. */
#pragma once

#include "gpu/facts.h"

/* What has been seen of one call while it lasts. Start it as {0}. */
struct call_watch {
    int64_t call_since; /* identifies the call */
    int64_t first_seen; /* when helper_cpu was measured */
    int64_t helper_cpu; /* in milliseconds */
    bool initializing;  /* the helper has been seen to initialize a GPU */
};

/* Whether a call has taken too long. `timeout` is probe_timeout, which scales the limits, and
 * `last` the latest reading. `live` holds proc/. Call it several times within the timeout. */
bool gpu_call_is_overdue(struct call_watch *watch, const struct gpu_call *call,
                         const struct gpu_facts *last, bool job_running, int live, int64_t timeout,
                         int64_t now);
