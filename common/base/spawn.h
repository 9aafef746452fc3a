/* The one place that starts a process. Callers reap their own children.
 *
 * A child gets default signal handling, an empty signal mask, and no descriptor but those named.
 */
#pragma once

#include <sys/types.h>

#include "base/base.h"

/* In a child of spawn_call or spawn_program, the descriptor that `extra` has become. */
#define SPAWN_EXTRA_FD 3

/* How to set up a child. Start from SPAWN_DEFAULTS. */
struct spawn {
    int input, output, errors; /* its standard streams; -1 is /dev/null */
    int extra;                 /* one more descriptor to pass on, or -1 */
    enum { SPAWN_SAME_GROUP, SPAWN_NEW_GROUP, SPAWN_NEW_SESSION } group;
    int crash_signal; /* spawn_call only: sent to the child when the caller dies; 0 for none */
    const char *name; /* spawn_call only: what ps shows; NULL keeps the caller's */
};

#define SPAWN_DEFAULTS .input = -1, .output = -1, .errors = -1, .extra = -1

/* Forks, calls `work` in the child, and exits it with 0. SPAWN_EXTRA_FD is closed on exec. Returns
 * the pid, or a negative errno. */
pid_t spawn_call(const struct spawn *setup, void (*work)(void *context), void *context);

/* Runs a program without copying the caller's memory. A `path` with no slash is looked up in the
 * caller's PATH. Returns the pid, or a negative errno. */
pid_t spawn_program(const struct spawn *setup, const char *path, char *const argv[],
                    char *const env[]);

/* Reaps a child. False if it still runs after `timeout`. */
bool spawn_wait(pid_t pid, int *status, int64_t timeout);
