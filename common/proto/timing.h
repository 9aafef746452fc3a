/* One node's summary of how a step's ranks spend their time. It is part of the step report, and its
 * size does not depend on how long the step runs.
 *
 * The node samples whether each rank is waiting in MPI or NCCL. It counts the samples in two series
 * of windows, which begin at multiples of their width on the wall clock and so agree between nodes.
 */
#pragma once

#include "proto/codec.h"

/* The number of windows in a series. */
#define TIMING_WINDOWS 8
/* The width of the recent series' windows. */
#define TIMING_RECENT_WIDTH (4 * SECOND)
/* Ranks that were sampled for less than this have no summary. */
#define TIMING_MIN_DURATION (3 * SECOND)

/* The series. The whole one covers the run, and doubles its width whenever it is full. */
enum timing_series { SERIES_WHOLE, SERIES_RECENT, SERIES_COUNT };

/* The direction of a rank's messages. The numbers are part of the format. */
enum message_flow { FLOW_BOTH, FLOW_SOURCE, FLOW_SINK };

/* The samples of one rank in one window. */
struct window_count {
    uint32_t samples, waiting;
};

/* One rank's summary. */
struct rank_timing {
    int64_t rank;
    int64_t pid;     /* on the node; not sent */
    int64_t waiting; /* thousandths of all its samples */
    int64_t calls;   /* that it has completed */
    int64_t root;    /* of the rooted collectives in which it did most of its waiting, or -1 */
    enum message_flow flow;
    char windows[SERIES_COUNT][2 * TIMING_WINDOWS + 1]; /* see rank_timing_window */
};

/* When a series' windows are. */
struct series_span {
    int64_t start, width;
};

/* The summary of the ranks of one world. It has no ranks if none was sampled for long enough. */
struct step_timing {
    char world[96];
    int64_t library;       /* enum page_kind */
    int64_t size;          /* of the world */
    int64_t since, until;  /* the first and last sample, on the wall clock */
    int64_t samples, late; /* those that were on time, and those that were late or skipped */
    struct series_span spans[SERIES_COUNT];
    struct {
        struct rank_timing *at;
        size_t count;
    } ranks;
};

/* The table of a summary. */
extern const struct schema step_timing_schema;

/* Stores a series of TIMING_WINDOWS counts, rounded to two characters each. */
void rank_timing_set_windows(struct rank_timing *rank, enum timing_series series,
                             const struct window_count *counts);

/* Returns the share of a window in which the rank waited, from 0 to 1. Sets `samples` to roughly
 * their number, which is 0 for a window without any. */
double rank_timing_window(const struct rank_timing *rank, enum timing_series series, size_t window,
                          int *samples);
