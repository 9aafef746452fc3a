/* Are the ranks of one node well placed? A pure function of the machine, the allocation, what was
 * asked for, and what was seen. */
#pragma once

#include "binding/machine.h"
#include "finding/finding.h"

struct busy_thread {
    struct ranges cpus;
    int64_t waited;   /* for a CPU, in thousandths of the time; -1 if unknown */
    int pid;          /* its process; the threads of one process are listed together */
    uint64_t program; /* a hash of that process's name */
};

struct placed_rank {
    uint32_t rank;
    struct ranges cpus;     /* once observed, those of its busy threads, if it has any */
    struct ranges launched; /* its mask at launch, if that is known and this is a later look */
    /* Set if it is not one of the ranks that are judged: whose it is, as in "another job". */
    const char *stranger;
    /* Set if it is no rank, but a step's processes outside any: its name, as in "the batch script".
     */
    const char *script;

    /* Observed. */
    int pid;
    int64_t thread_count;
    bool has_workers; /* its busy threads are in several processes, or in short-lived ones */
    bool incomplete;  /* it has more threads than a survey watches */
    struct {
        struct busy_thread *at;
        size_t count;
    } busy;
    struct ranges policy; /* the NUMA nodes that its memory is bound to or prefers */
    struct {
        struct residence {
            uint32_t node;
            int64_t bytes;
        } * at;
        size_t count;
    } memory;
};

enum launcher { BY_SRUN, BY_OPEN_MPI, BY_MPICH };

/* What srun was given. All zero if nothing. */
struct asked {
    const char *bind; /* as in SLURM_CPU_BIND */
    int64_t cpus_per_task;
    bool one_thread_per_core, overcommit;
};

/* Ranks are in the order of their local ids. Owns all but its texts. */
struct placement {
    struct ranges allocated, job_cpus; /* the step's CPUs, and its job's */
    bool threads_as_cores;             /* Slurm may be treating each hardware thread as a core */
    struct asked asked;
    enum launcher launcher;
    bool observed; /* otherwise each rank counts as one busy thread */
    struct placed_rank *at;
    size_t count;
};

/* Frees what a rank holds. */
void placed_rank_free(struct placed_rank *rank);

/* Frees the ranks and the CPU lists. */
void placement_free(struct placement *placement);

/* Appends what is wrong. */
void binding_judge(const struct machine *machine, const struct placement *placement,
                   struct findings *out);

/* Whether a finding is about a number of busy processes, which may be only a burst. */
bool binding_may_be_burst(const struct finding *finding);

/* Whether such a finding has lasted long enough to be told: every survey in the `elapsed`
 * milliseconds since the first has made it too. */
bool binding_is_sustained(const struct finding *finding, int64_t elapsed);
