/* Decides from samples whether a Python rank makes progress. No I/O; times are steady-clock.
 *
 * Equal frames are not enough, since a healthy loop can be on one line at every sample. The main
 * thread's counters must agree: a thread that completes collectives wakes, and one that loads
 * batches reads. CPU time alone shows nothing, since a wait for NCCL or a GPU spins.
 */
#pragma once

#include "proto/python_rank.h"

/* What /proc shows of a process at one time. */
struct python_counters {
    int64_t at;
    int64_t cpu, wakeups, io, faults; /* of its main thread; `cpu` is in milliseconds */
    int64_t all_cpu, all_io;          /* of all its threads and descendants */
    int64_t traces;                   /* how often rollcall-stacks has been started to trace it */
    bool running;                     /* its main thread runs, or waits for a CPU */
    bool paused;                      /* it is stopped, or under a debugger */
    bool tracing;                     /* rollcall-stacks may be about to trace it */
    bool has_gpu;
    bool has_peers; /* it is known to be part of a distributed run */
};

/* What the samples have shown. Start it as {0}. */
struct python_progress {
    struct python_rank seen;
    uint64_t stack;               /* the hash of `seen`; 0 if its place is not known */
    struct python_counters last;  /* the latest sample */
    struct python_counters first; /* the first since it last moved */
    bool forgave;                 /* the latest sample had a few wakeups that did not count */
    int64_t expected;             /* wakeups that a trace has yet to cause */
    int unread;                   /* samples since its frames were last read */
    int64_t report_after;         /* the age at which its wait is next reported */
};

/* Whether its frames must be read, since the counters do not show what it has done. */
bool python_progress_needs_frames(const struct python_progress *progress,
                                  const struct python_counters *now);

/* Takes a sample. `seen` and `stack` are from python_place_read, or NULL and 0 without frames. */
void python_progress_take(struct python_progress *progress, const struct python_counters *now,
                          const struct python_rank *seen, uint64_t stack, int64_t stall_after);

/* Whether the rank's wait should be reported now. If so, it schedules the next report. */
bool python_progress_should_report(struct python_progress *progress, int64_t stall_after);
