/* A job can write anything on its pages at any time, so each index is read once and bounded. */
#include "node/ranks/wait_counts.h"

#include "base/alloc.h"
#include "node/ranks/page_reader.h"

/* The first width of the whole series. Every other width is a multiple of it. */
#define FIRST_WIDTH SECOND
/* A rank that has made fewer tests since the last sample computes between them. */
#define SPINNING_POLLS 1000

/* What a rank does at one instant. */
struct sample {
    bool valid, waiting;
    int32_t root;
    uint64_t calls;
};

int64_t wait_counts_next_sample(int64_t now_us)
{
    int64_t slot = now_us / SAMPLE_SLOT_US + 1;
    uint64_t mixed = (uint64_t)slot;
    for (int round = 0; round < 3; round++) {
        mixed *= UINT64_C(0x9e3779b97f4a7c15);
        mixed ^= mixed >> 29;
    }
    return slot * SAMPLE_SLOT_US + (int64_t)(mixed % SAMPLE_SLOT_US);
}

static struct sample sample_mpi(struct rank_counts *rank)
{
    const struct page_call *first = rank->page->calls;
    /* The other threads' slots would be six more cache misses. */
    struct head_totals totals = rank->page->threaded
                                    ? head_totals(rank->page)
                                    : (struct head_totals){first->progress, first->polls, first};
    struct page_call call = *totals.call;
    bool spins = call.state == POLLING && totals.polls - rank->polls >= SPINNING_POLLS;
    bool in_collective = call.op_count && call.ops[0].kind == OP_COLLECTIVE;
    rank->polls = totals.polls;
    return (struct sample){true, call.state == INSIDE || spins,
                           in_collective ? call.ops[0].peer : ANYONE, totals.progress};
}

/* A rank waits while a call runs on its GPU. A pipeline's stages wait for one another by design, so
 * a communicator that is mostly used to send and receive is left out. */
static struct sample sample_nccl(const struct rank_counts *rank)
{
    const struct nccl_page *page = (const void *)((const char *)rank->page + NCCL_PAGE_OFFSET);
    uint32_t count = __atomic_load_n(&page->comm_count, __ATOMIC_RELAXED);
    struct sample sample = {.valid = true, .root = ANYONE};
    for (uint32_t i = 0; i < count && i < NCCL_COMMS; i++) {
        const struct nccl_comm *comm = &page->comms[i];
        sample.calls += comm->called;
        if (comm->closed || comm->called / 2 > comm->collectives)
            continue;
        sample.valid &= !(comm->doubts & NCCL_DOUBT_SHIFTED);
        sample.waiting |= comm->replay_channels || !nccl_reached(comm->done, comm->started);
    }
    return sample;
}

static void count_sample(struct rank_counts *rank, struct sample sample)
{
    if (!sample.valid)
        return;
    if (!rank->samples)
        rank->first_calls = sample.calls;
    rank->calls = sample.calls;
    rank->samples++;
    rank->open.samples++;
    if (!sample.waiting)
        return;
    rank->waiting++;
    rank->open.waiting++;
    if (!rank->root_votes)
        rank->root = sample.root;
    rank->root_votes = rank->root == sample.root ? rank->root_votes + 1 : rank->root_votes - 1;
}

static void window_add(struct window_count *to, struct window_count more)
{
    to->samples += more.samples;
    to->waiting += more.waiting;
}

/* Moves a series to a span whose width is a multiple of its own. Earlier windows are dropped. */
static void move_series(struct wait_counts *counts, enum timing_series series,
                        struct series_span to)
{
    struct series_span from = counts->spans[series];
    array_each (rank, &counts->ranks) {
        struct window_count moved[TIMING_WINDOWS] = {0};
        for (int64_t i = 0; i < TIMING_WINDOWS; i++) {
            int64_t offset = from.start + i * from.width - to.start;
            if (offset >= 0 && offset / to.width < TIMING_WINDOWS)
                window_add(&moved[offset / to.width], rank->windows[series][i]);
        }
        memcpy(rank->windows[series], moved, sizeof moved);
    }
    counts->spans[series] = to;
}

/* Adds the open counts, which are all of the second that holds `until`, to the windows. */
static void close_second(struct wait_counts *counts)
{
    int64_t time = counts->until, width = max64(counts->spans[SERIES_WHOLE].width, FIRST_WIDTH);
    while (time / width - counts->since / width >= TIMING_WINDOWS)
        width *= 2;
    const struct series_span spans[SERIES_COUNT] = {
        [SERIES_WHOLE] = {counts->since / width * width, width},
        [SERIES_RECENT] = {(time / TIMING_RECENT_WIDTH - TIMING_WINDOWS + 1) * TIMING_RECENT_WIDTH,
                           TIMING_RECENT_WIDTH}};
    for (enum timing_series series = 0; series < SERIES_COUNT; series++)
        if (memcmp(&spans[series], &counts->spans[series], sizeof *spans) != 0)
            move_series(counts, series, spans[series]);
    array_each (rank, &counts->ranks) {
        window_add(&rank->windows[SERIES_WHOLE][(time - spans[SERIES_WHOLE].start) / width],
                   rank->open);
        window_add(&rank->windows[SERIES_RECENT][TIMING_WINDOWS - 1], rank->open);
        rank->open = (struct window_count){0};
    }
}

void wait_counts_sample(struct wait_counts *counts, int64_t now, int64_t delay_us)
{
    counts->late += delay_us > SAMPLE_LATE_US;
    counts->samples += delay_us <= SAMPLE_LATE_US;
    if (delay_us > SAMPLE_SKIP_US)
        return;
    now = max64(now, counts->until); /* the clock may have been set back */
    if (!counts->since)
        counts->since = now;
    else if (now / FIRST_WIDTH != counts->until / FIRST_WIDTH)
        close_second(counts);
    counts->until = now;
    array_each (rank, &counts->ranks)
        __builtin_prefetch(rank->page);
    array_each (rank, &counts->ranks)
        if (rank->page && rank->page->phase == PHASE_RUN)
            count_sample(rank, counts->kind == PAGE_NCCL ? sample_nccl(rank) : sample_mpi(rank));
}

void wait_counts_summarize(struct wait_counts *counts, struct step_timing *timing)
{
    if (counts->until - counts->since < TIMING_MIN_DURATION)
        return;
    close_second(counts);
    if (timing->since != counts->since)
        codec_free(&step_timing_schema, timing);
    text_set(timing->world, counts->world);
    timing->library = counts->kind;
    timing->size = counts->size;
    timing->since = counts->since;
    timing->until = counts->until;
    timing->samples = counts->samples;
    timing->late = counts->late;
    memcpy(timing->spans, counts->spans, sizeof timing->spans);
    while (timing->ranks.count < counts->ranks.count)
        xalloc(array_push(&timing->ranks));
    array_each (rank, &counts->ranks) {
        struct rank_timing *out = &timing->ranks.at[rank - counts->ranks.at];
        out->rank = rank->number;
        out->pid = rank->pid;
        out->waiting = rank->samples ? (int64_t)(1000 * rank->waiting / rank->samples) : 0;
        out->calls = (int64_t)((rank->calls - rank->first_calls) & MAX_NUMBER);
        out->root =
            2 * (uint64_t)rank->root_votes > rank->waiting && rank->root >= 0 ? rank->root : -1;
        out->flow = rank->flow;
        for (enum timing_series series = 0; series < SERIES_COUNT; series++)
            rank_timing_set_windows(out, series, rank->windows[series]);
    }
}
