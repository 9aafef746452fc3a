#include "node/ranks/python_progress.h"

#define BUSY_SHARE 10       /* a thread is busy if it uses more than 1/N of a CPU */
#define BACKGROUND_SHARE 20 /* the same for all threads; Gloo's idle ones use about 1/300 */
#define BACKGROUND_IO 16    /* bytes a millisecond, such as a logger's */
#define MIN_CPU 20          /* two clock ticks */
#define POLL_GAP 20         /* milliseconds; PyTorch polls NCCL more often than this */
#define FAULT_GAP 10        /* NUMA balancing faults a spinning thread less often than this */
#define TRACE_WAKEUPS 2     /* a thread that is traced stops, and then goes back to sleep */
#define FEW_WAKEUPS 4       /* as another tool may cause */
#define MAX_UNREAD 7        /* samples in a row of a rank that seems to be at work */
#define MAX_REPORT_INTERVAL (10 * MINUTE)

static bool is_busy(const struct python_counters *before, const struct python_counters *now)
{
    return now->cpu - before->cpu > max64((now->at - before->at) / BUSY_SHARE, MIN_CPU) ||
           (now->running && before->running && now->wakeups == before->wakeups);
}

/* Whether the main thread has not run at all, so that its frames cannot have changed. */
static bool is_untouched(const struct python_counters *before, const struct python_counters *now)
{
    return before->at && !before->running && !now->running && now->wakeups == before->wakeups &&
           now->cpu == before->cpu;
}

/* Whether its other threads or its descendants have worked. */
static bool others_work(const struct python_counters *first, const struct python_counters *now)
{
    int64_t elapsed = max64(now->at - first->at, SECOND);
    return now->all_cpu - first->all_cpu > elapsed / BACKGROUND_SHARE ||
           now->all_io - first->all_io > elapsed * BACKGROUND_IO;
}

bool python_progress_needs_frames(const struct python_progress *progress,
                                  const struct python_counters *now)
{
    const struct python_counters *before = &progress->last;
    /* A rank can move between the reading of its frames and that of its counters. */
    if (is_untouched(before, now))
        return !progress->stack || progress->seen.motion == PYTHON_MOVES;
    if (!before->at || progress->seen.motion != PYTHON_MOVES || !is_busy(before, now))
        return before->at;
    enum python_place place = progress->seen.place;
    if (progress->stack && (place == PYTHON_COLLECTIVE || place == PYTHON_RENDEZVOUS))
        return true;
    /* A busy rank that also sleeps, or has no GPU, is seldom waiting. */
    return progress->unread >= MAX_UNREAD ||
           (now->has_gpu && now->wakeups - before->wakeups <= FEW_WAKEUPS);
}

/* What a rank whose frames are unchanged has done. */
static enum python_motion motion_of(const struct python_progress *progress,
                                    const struct python_counters *now, int64_t wakeups)
{
    const struct python_counters *before = &progress->last;
    enum python_place place = progress->seen.place;
    int64_t elapsed = now->at - before->at;
    bool busy = is_busy(before, now);
    if (place == PYTHON_RENDEZVOUS) /* it retries, and logs that */
        return busy ? PYTHON_SPINS : PYTHON_SLEEPS;
    if (now->io != before->io)
        return PYTHON_MOVES;
    if (busy) {
        bool may_spin = place == PYTHON_COLLECTIVE ||
                        (now->has_gpu && (place == PYTHON_IMPLICIT || now->has_peers));
        return may_spin && !wakeups && now->faults - before->faults <= elapsed / FAULT_GAP
                   ? PYTHON_SPINS
                   : PYTHON_MOVES;
    }
    if (place != PYTHON_COLLECTIVE && place != PYTHON_IMPLICIT)
        return others_work(&progress->first, now) ? PYTHON_MOVES : PYTHON_SLEEPS;
    if (!now->has_gpu)
        return wakeups || others_work(&progress->first, now) ? PYTHON_MOVES : PYTHON_SLEEPS;
    /* NCCL's threads spin, and so may the one that runs a GPU's backward pass. */
    bool polls = place == PYTHON_COLLECTIVE && wakeups >= elapsed / POLL_GAP;
    if (wakeups && !polls)
        return PYTHON_MOVES;
    return others_work(&progress->first, now) ? PYTHON_SPINS : PYTHON_SLEEPS;
}

/* The main thread's wakeups since the last sample, without those that rollcall-stacks caused. */
static int64_t own_wakeups(struct python_progress *progress, const struct python_counters *now)
{
    int64_t wakeups = now->wakeups - progress->last.wakeups;
    int64_t expected = progress->expected + TRACE_WAKEUPS * (now->traces - progress->last.traces);
    progress->expected = now->tracing ? min64(max64(expected - wakeups, 0), TRACE_WAKEUPS) : 0;
    return max64(wakeups - expected, 0);
}

void python_progress_take(struct python_progress *progress, const struct python_counters *now,
                          const struct python_rank *seen, uint64_t stack, int64_t stall_after)
{
    bool untouched = is_untouched(&progress->last, now);
    bool same = untouched || (stack && stack == progress->stack);
    int64_t wakeups = own_wakeups(progress, now);
    /* A tool such as py-spy wakes a hung rank once. That must not count as a recovery. */
    bool forgives = wakeups && wakeups <= FEW_WAKEUPS && progress->seen.still >= stall_after &&
                    !progress->forgave;
    if (seen)
        progress->seen = *seen;
    if (seen || !untouched)
        progress->stack = stack;
    progress->seen.motion = same && !now->paused && !progress->last.paused
                                ? motion_of(progress, now, forgives ? 0 : wakeups)
                                : PYTHON_MOVES;
    if (progress->seen.motion == PYTHON_MOVES) {
        progress->first = *now;
        progress->report_after = 0;
    }
    progress->seen.still = now->at - progress->first.at;
    progress->forgave = forgives;
    progress->unread = seen ? 0 : (int)min64(progress->unread + 1, MAX_UNREAD);
    progress->last = *now;
}

bool python_progress_should_report(struct python_progress *progress, int64_t stall_after)
{
    const struct python_rank *seen = &progress->seen;
    if (!progress->stack || (!python_rank_waits(seen) && seen->motion != PYTHON_SPINS) ||
        seen->still < max64(stall_after, progress->report_after))
        return false;
    /* The ranks that it waits for reach the timeout a little later, so retry with a backoff. */
    progress->report_after =
        seen->still + min64((seen->still - stall_after) / 2, MAX_REPORT_INTERVAL);
    return true;
}
