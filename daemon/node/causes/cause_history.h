/* Decides when a cause has lasted long enough to be reported, and when it is over. */
#pragma once

#include "proto/slow_cause.h"

/* A cause is reported once every measurement has shown it for this long. */
#define CAUSE_CONFIRM_AFTER (4 * SECOND)

/* Takes a step's latest measurement. `previous` is the one before, and is replaced by `latest`,
 * which is emptied. A reported cause ends when neither has it. Returns whether a cause has begun or
 * ended, or has yet to be confirmed either way, so that the next measurement should follow soon. */
bool cause_history_update(struct slow_causes *reported, struct slow_causes *previous,
                          struct slow_causes *latest, int64_t now);
