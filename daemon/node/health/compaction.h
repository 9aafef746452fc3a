/* The opt-in compaction of an idle node's memory. It can take seconds, so a worker requests it. */
#pragma once

#include "health/check.h"

/* Starts a compaction if the site allows it, `result` shows fragmentation, and none is recent.
 * `done` is called when it has ended. */
void compaction_consider(const struct check_result *result, int64_t now, void (*done)(bool ok));

/* Cancels a compaction that is under way. */
void compaction_close(void);
