/* Reads times as sacct does, in the local time zone. */
#pragma once

#include "base/base.h"

/* Reads a date, a time of day, both, or a time relative to `now`. As in sacct, a time alone is
 * today's, and a date with no year is last year's if its month is still to come. Unlike sacct, it
 * refuses a date that does not exist. Returns 0 or -EINVAL; the result may be in the future. */
int slurm_time_parse(const char *text, int64_t now, int64_t *time);

/* Reads only a time of day, such as 7:00, 6:30 PM or noon, as the time since 00:00. */
int slurm_time_parse_clock(const char *text, int64_t *time_of_day);
