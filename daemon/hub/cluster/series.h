/* One node's readings over time, in a fixed number of points.
 *
 * A point is made only when a reading changes. When there are too many, the two neighbours that
 * lose least by it become one, which keeps their lowest and highest value: a dip is never averaged
 * away, and the old gives way before the new. Times here are seconds since 1970, to keep a point
 * small.
 */
#pragma once

#include "base/hostlist.h"

#define MAX_TRACES 64
#define MAX_TRACE_NAME 64

/* It lasts until the next one. Both values are NaN while the reading was not heard. */
struct point {
    uint32_t time;
    float low, high;
};

struct trace {
    const char *name; /* in the rules' `names` */
    struct point *at;
    uint32_t count, until;
};

/* Start it as {0}. */
struct series {
    struct trace *at;
    size_t count;
};

struct series_rules {
    struct names *names; /* shared by all series, which it must outlive */
    size_t points;       /* in one series, though a trace may always have two */
    int64_t gap, keep;   /* how long a value stands unheard; how far back a series goes */
};

void series_add(struct series *series, const struct series_rules *rules, const char *name,
                int64_t value, int64_t now);

/* Call it after a round of series_add. */
void series_trim(struct series *series, const struct series_rules *rules, int64_t now);

/* Bytes in the machine's own order. Decoding stops at the first that make no sense. */
void series_encode(const struct series *series, struct buf *out);
void series_decode(struct series *series, const struct series_rules *rules, const char *bytes,
                   size_t length);
void series_free(struct series *series);
