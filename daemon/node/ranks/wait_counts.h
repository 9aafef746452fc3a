/* Counts how often each rank of one world is found waiting. The caller supplies pages and times. */
#pragma once

#include "ipc/nccl_page.h"
#include "proto/timing.h"

/* One sample is taken in each slot of this length, in microseconds. When a rank is a quarter
 * slower, the others wait 15 to 20 points more than it does, if communication takes up to a
 * quarter of the time. In 28 s that is 6 to 12 standard errors; 5.4 are needed among 100,000 ranks.
 */
#define SAMPLE_SLOT_US 80000
/* A sample that is later than this may be biased: the sampler may have been given its CPU only
 * because a rank began to wait. The detector discounts its result by the share of such samples. */
#define SAMPLE_LATE_US 1000
/* A sample that is later than this, which is more than a busy rank's time slice, is skipped. */
#define SAMPLE_SKIP_US 10000
/* How much of a page a sample reads, by the kind of page. */
#define SAMPLED_BYTES(kind)                                                                        \
    ((kind) == PAGE_NCCL ? NCCL_PAGE_OFFSET + offsetof(struct nccl_page, history)                  \
                         : sizeof(struct page_head))

/* One rank's counts. The caller sets the first four members. */
struct rank_counts {
    const struct page_head *page; /* borrowed; NULL once the rank has exited */
    int number, pid;
    enum message_flow flow;
    int32_t root; /* a majority vote over its waiting samples; -1 stands for no root */
    uint32_t root_votes;
    uint64_t first_calls, calls, polls;
    uint64_t samples, waiting;
    struct window_count open; /* not yet added to the windows */
    struct window_count windows[SERIES_COUNT][TIMING_WINDOWS];
};

/* The counts of a world's ranks on this node. Start it as {0}, and set the first three members. */
struct wait_counts {
    char world[96];
    enum page_kind kind;
    int size;
    int64_t since, until, samples, late;
    struct series_span spans[SERIES_COUNT];
    struct {
        struct rank_counts *at;
        size_t count;
    } ranks;
};

/* The time of the sample in the slot after this time's, both in microseconds on the wall clock. It
 * is pseudo-random, so that no program's period aliases with it, and the same on all nodes. */
int64_t wait_counts_next_sample(int64_t now_us);

/* Samples every rank's page. `now` is the wall clock, and `delay_us` how long ago it was due. */
void wait_counts_sample(struct wait_counts *counts, int64_t now, int64_t delay_us);

/* Updates a summary, and keeps other modules' members if it is of the same ranks. It is left as it
 * was if the counts span less than TIMING_MIN_DURATION. */
void wait_counts_summarize(struct wait_counts *counts, struct step_timing *timing);
