/* Measures what may slow the ranks of this node. It takes seconds and can block, so it runs in a
 * worker. */
#pragma once

#include "base/text.h"

/* The least share of a rank's time, in percent, that counts as a cause. */
#define CAUSE_MIN_PERCENT 10

/* One process during the measurement. Shares are in percent of its duration. */
struct rank_facts {
    int pid;
    int cpu;                      /* of its most delayed thread; -1 if it has gone */
    int64_t running, delayed;     /* that thread ran; it waited for a CPU */
    int64_t blocked;              /* the main thread was in uninterruptible sleep */
    int64_t major_faults;         /* per second */
    int64_t resident, swapped;    /* in bytes */
    int64_t throttles;            /* of its CPU, for heat */
    int64_t clock_khz, rated_khz; /* of its CPU; 0 if unknown */
    bool rated_is_turbo;          /* the kernel gives no base frequency */
};

/* A user-space thread that used a CPU during the measurement. */
struct cpu_consumer {
    int pid, cpu;
    int64_t running; /* in percent */
    int64_t uid;
    int64_t job; /* left 0, for the caller to set */
    char name[64];
};

/* One measurement. The caller lists the ranks' pids, each once. */
struct cause_facts {
    struct {
        struct rank_facts *at;
        size_t count;
    } ranks;
    struct {
        struct cpu_consumer *at;
        size_t count;
    } busy; /* empty unless a rank is delayed */
};

/* Waits for about this many milliseconds, and returns the time on a steady clock. */
typedef int64_t cause_pause(int64_t milliseconds);

/* Fills in the facts. `proc` is an open /proc, and `root` holds sys/. */
void cause_facts_gather(struct cause_facts *facts, int proc, int root, cause_pause *pause);

/* The facts of a process, or NULL. */
struct rank_facts *cause_facts_find(const struct cause_facts *facts, int pid);

/* The milliseconds that a process's main thread has waited for a CPU, or -1. It never blocks.
 * `*file` keeps its schedstat open for the next call: start it as -1, and close it afterwards. */
int64_t cause_facts_delay(int pid, int *file);

/* Frees the lists. */
void cause_facts_free(struct cause_facts *facts);
