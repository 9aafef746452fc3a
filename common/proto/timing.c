/* The table of a timing summary, and the encoding of its windows. */
#include "proto/timing.h"

/* A window is two digits: the share of waiting, and the square root of the number of samples. */
#define ZERO '?'
#define MAX_DIGIT 63

/* clang-format off */
#define RANK(member, kind) FIELD(#member, kind, struct rank_timing, member), .omit_default = true
static const struct schema rank_timing_schema = SCHEMA(struct rank_timing,
    {RANK(rank, NUMBER), AT_LEAST(0), .limit = INT32_MAX},
    {RANK(waiting, NUMBER), AT_LEAST(0), .limit = 1000},
    {RANK(calls, NUMBER), AT_LEAST(0)},
    {RANK(root, NUMBER), .default_value = -1},
    {RANK(flow, NUMBER)},
    {FIELD("whole", CHARS, struct rank_timing, windows[SERIES_WHOLE])},
    {FIELD("recent", CHARS, struct rank_timing, windows[SERIES_RECENT])});

static const struct schema span_schema = SCHEMA(struct series_span,
    {FIELD("start", NUMBER, struct series_span, start), AT_LEAST(0), .omit_default = true},
    {FIELD("width", NUMBER, struct series_span, width), AT_LEAST(0), .omit_default = true});

#define STEP(member, kind) FIELD(#member, kind, struct step_timing, member), .omit_default = true
#define SPAN(key, series) FIELD(key, STRUCT, struct step_timing, spans[series]), .omit_default = true
const struct schema step_timing_schema = SCHEMA(struct step_timing,
    {STEP(world, CHARS)}, {STEP(library, NUMBER)}, {STEP(size, NUMBER), AT_LEAST(0)},
    {STEP(since, NUMBER), AT_LEAST(0)}, {STEP(until, NUMBER), AT_LEAST(0)},
    {STEP(samples, NUMBER), AT_LEAST(0)}, {STEP(late, NUMBER), AT_LEAST(0)},
    {SPAN("whole", SERIES_WHOLE), .schema = &span_schema},
    {SPAN("recent", SERIES_RECENT), .schema = &span_schema},
    {STEP(ranks, LIST), .schema = &rank_timing_schema});
/* clang-format on */

void rank_timing_set_windows(struct rank_timing *rank, enum timing_series series,
                             const struct window_count *counts)
{
    char *text = rank->windows[series];
    for (size_t i = 0; i < TIMING_WINDOWS; i++) {
        uint64_t samples = counts[i].samples, waiting = counts[i].waiting, root = 0;
        while (root < MAX_DIGIT && root * (root + 1) < samples)
            root++;
        *text++ = (char)(ZERO + (samples ? (waiting * MAX_DIGIT + samples / 2) / samples : 0));
        *text++ = (char)(ZERO + root);
    }
    *text = '\0';
}

double rank_timing_window(const struct rank_timing *rank, enum timing_series series, size_t window,
                          int *samples)
{
    const char *text = rank->windows[series] + 2 * window;
    int share = text[0] - ZERO, root = text[1] - ZERO;
    bool valid = share >= 0 && share <= MAX_DIGIT && root >= 0 && root <= MAX_DIGIT;
    *samples = valid ? root * root : 0;
    return valid ? (double)share / MAX_DIGIT : 0;
}
