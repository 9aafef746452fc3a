/* The two clocks, in milliseconds. Decision logic takes `now` as a parameter instead. */
#pragma once

#include <stdint.h>
#include <time.h>

/* Reads a POSIX clock. */
static inline int64_t clock_read(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Since 1970: for what is stored, or compared between machines. */
static inline int64_t clock_wall(void)
{
    return clock_read(CLOCK_REALTIME);
}

/* Monotonic: for deadlines and timeouts. */
static inline int64_t clock_steady(void)
{
    return clock_read(CLOCK_MONOTONIC);
}
