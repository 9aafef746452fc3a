/* One node's readings over time, in a fixed number of points.
 *
 * A point is made only when a reading changes. When there are too many, the two neighbours that
 * lose least by it become one, which keeps their lowest and highest value: a dip is never averaged
 * away, and old points are joined before new ones. Times here are seconds since 1970, to keep a
 * point small.
 */
#pragma once

#include "base/hostlist.h"

#define MAX_TRACES 64
#define MAX_TRACE_NAME 64

/* A point lasts until the next. Both values are NaN while the node did not report the reading. */
struct point {
    uint32_t time;
    float low, high;
};

/* The points of one reading. */
struct trace {
    const char *name; /* in the rules' `names` */
    struct point *at;
    uint32_t count, until;
};

/* One node's traces. Start it as {0}. */
struct series {
    struct trace *at;
    size_t count;
};

/* The limits of a series. */
struct series_rules {
    struct names *names; /* shared by all series, which it must outlive */
    size_t points;       /* in one series, though a trace may always have two */
    int64_t gap, keep;   /* how long a value holds with no report; how far back a series goes */
};

/* Adds the value of one reading at the time `now`. */
void series_add(struct series *series, const struct series_rules *rules, const char *name,
                int64_t value, int64_t now);

/* Drops expired points, and joins others to meet the limit. Call it after series_add. */
void series_trim(struct series *series, const struct series_rules *rules, int64_t now);

/* Appends the series as bytes, in the machine's own order. */
void series_encode(const struct series *series, struct buf *out);

/* Reads such bytes, up to the first that are invalid. */
void series_decode(struct series *series, const struct series_rules *rules, const char *bytes,
                   size_t length);

/* Frees a series, and empties it. */
void series_free(struct series *series);
