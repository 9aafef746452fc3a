/* Runs calls that can block for ever in child processes: a mount, a file, a user's name, a script.
 *
 * The caller never waits. It gets the latest answer from shared memory, and a new one is requested
 * when that is old. A request is not repeated while a child still runs it, even a child that
 * SIGKILL cannot end. A fork costs more than all the checks together, so one server child runs all
 * quick requests, and stays while they keep coming. Those that it leaves waiting get a child each.
 */
#pragma once

#include <sys/types.h>

#include "base/base.h"

/* The children's process name. */
#define PROBE_NAME "rollcall-probe"
#define MAX_PROBE_ANSWER 512

/* Runs in the child, and returns 0 or a negative errno. `root` is the folder that paths start from.
 * `answer` is `answer_size` zeroed bytes, for any type that holds no pointer. */
typedef int probe_work(int root, const char *subject, int64_t timeout, void *answer);

/* Requests with the same work, subject and variant share one probe. */
struct probe_request {
    probe_work *work;
    const char *subject;
    uint64_t variant;
    int64_t interval, timeout;
    size_t answer_size; /* at most MAX_PROBE_ANSWER */
    bool long_running;  /* it has a child to itself, and `work` enforces the timeout */
};

/* The latest outcome of a request. The struct is valid until the next probes_ask or probes_start,
 * and `answer` until the next probes_start. */
struct probe {
    int error; /* from the work; -ETIME after the timeout; -ECANCELED if the child died */
    const void *answer;
    uint64_t answers; /* how many there have been */
    int64_t due;      /* when it runs next; the caller may bring this forward */
};

/* A pool of probes and their children. A NULL pointer is an empty pool. */
struct probes;

/* Finds or adds the request's probe, and queues it if it is due. NULL if there is no room. */
struct probe *probes_ask(struct probes **pool, const struct probe_request *request, int64_t now);

/* Starts children for queued probes, and drops probes not requested since `unused_since`. */
void probes_start(struct probes *pool, int root, int64_t now, int64_t unused_since);

/* Starts children, and waits up to `timeout` for a probe that the last probes_ask queued. It does
 * not wait for one that a child already had. That probe stays valid. */
void probes_await(struct probes *pool, struct probe *probe, int root, int64_t now, int64_t timeout);

/* Makes each probe run again when it is next requested, whatever its interval. */
void probes_refresh(struct probes *pool);

/* Whether each probe requested since `since` has timed out, or has an answer from a run that began
 * after the last probes_refresh. */
bool probes_are_fresh(const struct probes *pool, int64_t since);

/* Whether any probe is queued or running. */
bool probes_are_open(const struct probes *pool);

/* Whether any child was alive at the last probes_start. */
bool probes_have_children(const struct probes *pool);

/* Ends the children, and frees the pool. */
void probes_free(struct probes *pool);
