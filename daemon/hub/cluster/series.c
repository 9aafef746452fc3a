/* Adds to, thins and stores one node's time series. */
#include "hub/cluster/series.h"

#include <math.h>

#include "base/text.h"

/* A hub holds a million points, so a trace grows by this many and not by doubling. */
#define ROOM_STEP 4

static const char *intern_name(struct names *names, const char *name)
{
    array_each (known, names)
        if (text_equal(*known, name))
            return *known;
    if (names->count >= MAX_TRACES || strlen(name) >= MAX_TRACE_NAME)
        return NULL;
    names_add(names, name);
    return names->at[names->count - 1];
}

static struct trace *trace_named(struct series *series, struct names *names, const char *name)
{
    array_each (known, series)
        if (text_equal(known->name, name))
            return known;
    const char *shared = intern_name(names, name);
    struct trace *trace = shared ? array_push(series) : NULL;
    if (trace)
        trace->name = shared;
    return trace;
}

static void trace_resize(struct trace *trace)
{
    trace->at = xalloc(reallocarray(trace->at, trace->count + ROOM_STEP, sizeof *trace->at));
}

static void trace_push(struct trace *trace, struct point point)
{
    if (trace->count % ROOM_STEP == 0)
        trace_resize(trace);
    trace->at[trace->count++] = point;
}

static void trace_remove(struct trace *trace, uint32_t index)
{
    trace->count--;
    memmove(trace->at + index, trace->at + index + 1, (trace->count - index) * sizeof *trace->at);
    if (trace->count % ROOM_STEP == 0)
        trace_resize(trace);
}

static struct point joined(struct point first, struct point second)
{
    return (struct point){first.time, fminf(first.low, second.low), fmaxf(first.high, second.high)};
}

void series_add(struct series *series, const struct series_rules *rules, const char *name,
                int64_t value, int64_t now)
{
    struct trace *trace = trace_named(series, rules->names, name);
    if (!trace)
        return;
    /* The clock has been set back. */
    while (trace->count && trace->at[trace->count - 1].time > now)
        trace_remove(trace, trace->count - 1);
    if (trace->count && now - trace->until > max64(rules->gap, 1))
        trace_push(trace, (struct point){trace->until + 1, NAN, NAN});

    struct point point = {(uint32_t)now, (float)value, (float)value};
    struct point *last = trace->count ? &trace->at[trace->count - 1] : NULL;
    if (last && last->time == point.time)
        *last = joined(*last, point);
    else if (!last || last->low != point.low || last->high != point.high)
        trace_push(trace, point);
    trace->until = point.time;
}

/* The area that joining a point to the next adds to the trace's chart, as a share of its height.
 * Older points cost less. Hiding a gap counts as the whole height. */
static double join_cost(const struct trace *trace, uint32_t index, double height)
{
    const struct point *pair = &trace->at[index];
    struct point both = joined(pair[0], pair[1]);
    double area = 0;
    for (int i = 0; i < 2; i++) {
        double added = ((double)both.high - both.low) - ((double)pair[i].high - pair[i].low);
        area += (pair[i + 1].time - pair[i].time) * (isnan(added) ? 1 : added / height);
    }
    return area / (trace->until - pair[2].time + 60.0);
}

/* The last point is the current value, and is never joined. */
static void trace_thin(struct trace *trace)
{
    struct point all = trace->at[0];
    for (uint32_t i = 1; i < trace->count; i++)
        all = joined(all, trace->at[i]);
    double height = fmax((double)all.high - all.low, 1), least = INFINITY;
    uint32_t best = 0;
    for (uint32_t i = 0; i + 2 < trace->count; i++) {
        double cost = join_cost(trace, i, height);
        if (cost < least)
            least = cost, best = i;
    }
    trace->at[best] = joined(trace->at[best], trace->at[best + 1]);
    trace_remove(trace, best + 1);
}

void series_trim(struct series *series, const struct series_rules *rules, int64_t now)
{
    size_t total = 0;
    for (size_t i = series->count; i-- > 0;) {
        struct trace *trace = &series->at[i];
        while (trace->count > 1 && trace->at[1].time <= now - rules->keep)
            trace_remove(trace, 0);
        if (trace->count && trace->until > now - rules->keep) {
            total += trace->count;
            continue;
        }
        free(trace->at);
        memmove(trace, trace + 1, (--series->count - i) * sizeof *trace);
    }
    for (; total > rules->points; total--) {
        struct trace *longest = series->at;
        array_each (trace, series)
            if (trace->count > longest->count)
                longest = trace;
        if (longest->count <= 2)
            return;
        trace_thin(longest);
    }
}

/* For each trace: its name and a NUL, `count`, `until`, and the points. */
void series_encode(const struct series *series, struct buf *out)
{
    array_each (trace, series) {
        uint32_t head[] = {trace->count, trace->until};
        buf_add(out, trace->name, strlen(trace->name) + 1);
        buf_add(out, head, sizeof head);
        if (trace->count)
            buf_add(out, trace->at, trace->count * sizeof *trace->at);
    }
}

void series_decode(struct series *series, const struct series_rules *rules, const char *bytes,
                   size_t length)
{
    uint32_t head[2];
    for (size_t at = 0; at < length;) {
        const char *name = bytes + at;
        at += strnlen(name, length - at) + 1;
        if (at + sizeof head > length)
            return;
        memcpy(head, bytes + at, sizeof head);
        at += sizeof head;
        struct trace *trace = trace_named(series, rules->names, name);
        if (!trace || trace->count || head[0] > (length - at) / sizeof(struct point))
            return;
        trace->until = head[1];
        for (struct point point; head[0]--; at += sizeof point) {
            memcpy(&point, bytes + at, sizeof point);
            if (point.time > trace->until || isinf(point.low) || isinf(point.high) ||
                (trace->count && point.time <= trace->at[trace->count - 1].time))
                return;
            trace_push(trace, point);
        }
    }
}

void series_free(struct series *series)
{
    array_each (trace, series)
        free(trace->at);
    free(series->at);
    *series = (struct series){0};
}
