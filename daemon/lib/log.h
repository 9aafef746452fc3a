/* The daemons' log. Lines go to standard error, with their priority if that is the journal. */
#pragma once

#include <syslog.h>

#include "base/base.h"

/* Something that Rollcall should do is not being done. */
#define log_error(...) log_write(LOG_ERR, __VA_ARGS__)

/* Something is wrong, and Rollcall works around it or retries. */
#define log_warning(...) log_write(LOG_WARNING, __VA_ARGS__)

/* An event that an admin may want to find later. */
#define log_info(...) log_write(LOG_INFO, __VA_ARGS__)

/* Why a decision went as it did. Shown only with --verbose. */
#define log_debug(...) log_write(LOG_DEBUG, __VA_ARGS__)

/* Sets the least urgent of syslog's priorities that is written. It starts as LOG_INFO. */
void log_set_level(int priority);

/* Writes one line, made safe for a terminal. */
PRINTF(2) void log_write(int priority, const char *format, ...);
