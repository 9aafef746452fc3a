/* Decides when to poll a rank and when to report a stall. It does no I/O; times are steady-clock.
 *
 * A rank that makes progress costs one small read of its page a second. One that does not is also
 * inspected in /proc, at growing intervals. Tasks without a tracker are only inspected, a few times
 * in `stall_after`. A report only makes the hub take a snapshot; the hub decides if it is a hang.
 *
 * A wait that is no longer than the step's recent ones is routine, and so are the reports after a
 * timeout. Only a few of a step's nodes, its sentinels, send those.
 */
#pragma once

#include "node/ranks/process_state.h"

/* Between two reads of a page. */
#define POLL_INTERVAL (1 * SECOND)

/* The most sentinels of one step. */
#define MAX_SENTINELS 16

/* A report of a stall, in rising order of urgency. */
enum stall_report { STALL_NONE, STALL_ROUTINE, STALL_URGENT };

/* What polling has shown of one rank. */
struct rank_progress {
    bool tracked;             /* it has or had a page */
    bool in_init;             /* its library is still starting up */
    bool finished;            /* its library has been shut down */
    bool waiting;             /* it is inside a call of the library */
    uint64_t calls, polls;    /* the page's counters */
    int64_t moved_at;         /* when it last made progress */
    int64_t exited_at;        /* 0 while it runs */
    int64_t report_at;        /* when its stall is next reported; 0 until the first report */
    bool report_is_urgent;    /* of that next report */
    struct activity activity; /* from /proc */
};

/* The timeouts that apply to a rank. */
struct stall_timeouts {
    int64_t stall_after; /* the site's */
    int64_t check_in;    /* its step's, or 0 */
    int64_t usual;       /* see stall_usual_wait */
};

/* The rate limit on one step's stall reports. Start it as {0}. */
struct stall_limiter {
    enum stall_report due;              /* a rank's stall, or its end, has yet to be reported */
    bool mutes_routine;                 /* this node is no sentinel */
    bool some_move;                     /* a rank has made progress in this poll */
    int64_t last_at;                    /* of the latest report, or 0 */
    int64_t interval;                   /* the backoff while some ranks make progress */
    int64_t search_at, search_interval; /* of the next search for pages, and its backoff */
    bool last_was_routine;
    struct ended_wait {
        int64_t ended_at, length;
    } waits[16]; /* the latest first */
};

/* Takes the counters from a read of the page. */
void stall_take_counters(struct rank_progress *rank, uint64_t calls, uint64_t polls, bool waiting,
                         int64_t now);

/* If the rank has just resumed after a stall, remembers its length, and reports the end of a long
 * one. */
void stall_limiter_take_poll(struct stall_limiter *limiter, const struct rank_progress *before,
                             const struct rank_progress *after, struct stall_timeouts timeouts,
                             int64_t now);

/* The age up to which a wait of the step is routine; 0 until two waits have ended lately. */
int64_t stall_usual_wait(const struct stall_limiter *limiter, int64_t now);

/* Whether the node with this index in its step is a sentinel. */
bool stall_is_sentinel(int64_t node_index, int64_t node_count);

/* Whether to inspect the rank in /proc now. A snapshot needs a recent inspection of every rank. */
bool stall_should_inspect(const struct rank_progress *rank, struct stall_timeouts timeouts,
                          bool for_snapshot, int64_t now);

/* Takes the result of an inspection. */
void stall_take_usage(struct rank_progress *rank, const struct usage *usage, int64_t now);

/* Whether the rank's stall should be reported now. If so, it schedules the next report. */
enum stall_report stall_should_report(struct rank_progress *rank, struct stall_timeouts timeouts,
                                      int64_t now);

/* Whether the rank is tracked and has made progress lately. */
bool stall_is_moving(const struct rank_progress *rank, int64_t now);

/* Whether the rank exited so long ago that it can be dropped. */
bool stall_has_expired(const struct rank_progress *rank, int64_t now);

/* How often a rank without a tracker is inspected. */
int64_t stall_slow_interval(int64_t stall_after);

/* How often the rank must be polled. */
int64_t stall_poll_interval(const struct rank_progress *rank, struct stall_timeouts timeouts,
                            int64_t now);

/* Notes a report that one of the step's ranks calls for. */
void stall_limiter_add(struct stall_limiter *limiter, enum stall_report report);

/* Ends a poll: returns the report to send for the step now. */
enum stall_report stall_limiter_allows(struct stall_limiter *limiter, int64_t now);

/* Whether a snapshot should first search the step for pages whose announcement was lost. */
bool stall_limiter_allows_search(struct stall_limiter *limiter, int64_t now);
