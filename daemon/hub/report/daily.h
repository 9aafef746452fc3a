/* Sends the report to the notification channels once a day, at `notify_report`. It also has the
 * suspects searched for every hour, so that a report need not wait for that. */
#pragma once

#include "base/base.h"

/* Starts the timer. */
void daily_report_open(void);

/* Stops it, and cancels a report that is being made. */
void daily_report_close(void);

/* Whether the local time has reached `time_of_day`, and `last`, the time of the last report or 0,
 * is on another local date. So a time that summer time skips or repeats still gives one report. */
bool daily_report_is_due(int64_t time_of_day, int64_t last, int64_t now);
