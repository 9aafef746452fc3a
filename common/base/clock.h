/* The two clocks, in milliseconds. Only a program's shell reads them: decisions are given `now`. */
#pragma once

#include <stdint.h>
#include <time.h>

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

/* Never steps: for deadlines. */
static inline int64_t clock_steady(void)
{
    return clock_read(CLOCK_MONOTONIC);
}
