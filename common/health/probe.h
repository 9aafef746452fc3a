/* Questions that can block for ever: a mount, a file, a user's name, a site's script.
 *
 * A child answers them, on a shared page, and the asker never waits: it gets the latest answer, and
 * a new one is fetched when that is old. A question is never put again while a child is still on
 * it, even one that SIGKILL cannot end. A fork costs more than all the checks together, so one
 * child serves all that are due, and stays while they keep coming. Those that it leaves waiting get
 * a child each.
 */
#pragma once

#include <sys/types.h>

#include "base/base.h"

#define PROBE_NAME "rollcall-probe"

struct probe_answer {
    int error; /* a negative errno; -ETIME if none came by the deadline */
    union {
        struct {
            int64_t bytes, bytes_free, inodes, inodes_free;
        } space;
        struct {
            int64_t mode, uid, gid, size;
            bool exposed; /* an ordinary user could change or remove it */
        } file;
        int64_t id;
        char line[64]; /* of a file */
        struct {
            int status; /* as from waitpid */
            char line[240];
        } script;
    };
};

/* Runs in the child. `root` is the folder that paths start from. */
typedef void probe_work(int root, const char *subject, int64_t timeout,
                        struct probe_answer *answer);

struct question {
    probe_work *work;
    const char *subject;
    uint64_t variant; /* tells apart questions with one subject */
    int64_t interval, timeout;
    bool long_running; /* it has a child to itself, and ends its own work at the timeout */
};

struct probe {
    struct probe_answer answer; /* the latest */
    uint64_t answers;           /* how many there have been */
    int64_t due;                /* the asker may bring it forward */
    int64_t notes[3];           /* the asker's own, zero at first */
    char *remark;               /* likewise; freed with the probe */

    uint64_t key;
    int64_t asked_at, started_at;
    bool offered, late;
};

/* Start it as {0}. */
struct probes {
    struct probe_page *page; /* shared with the children */
    pid_t server;            /* the child that stays */
    struct probe *at;
    size_t count;
    struct {
        pid_t *at;
        size_t count;
    } children;
};

/* NULL if there is no room for it. The probe lasts until the next call. */
struct probe *probes_ask(struct probes *probes, const struct question *question, int64_t now);

/* Starts children for what has been asked, and forgets what has not been since `unused_since`. */
void probes_start(struct probes *probes, int root, int64_t now, int64_t unused_since);

/* Starts children, and waits up to `patience` for a probe that the last probes_ask has queued.
 * Never waits for one that was already with a child. */
void probes_await(struct probes *probes, struct probe *probe, int root, int64_t now,
                  int64_t patience);

/* Whether any question is still with a child, or waits for one. */
bool probes_are_open(const struct probes *probes);
void probes_free(struct probes *probes);
