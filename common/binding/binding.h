/* Checks the CPU and memory binding of one node's ranks. It is a pure function of the topology, the
 * allocation, srun's options and what a survey saw. */
#pragma once

#include "binding/machine.h"
#include "finding/finding.h"

/* A thread that wanted a CPU for nearly all of a survey. */
struct busy_thread {
    struct ranges cpus;
    int64_t waited;   /* for a CPU, in thousandths of the time; -1 if unknown */
    int pid;          /* its process; the threads of one process are listed together */
    uint64_t program; /* a hash of that process's name */
};

/* One rank's CPUs and memory. */
struct placed_rank {
    uint32_t rank;
    struct ranges cpus;     /* once observed, those of its busy threads, if it has any */
    struct ranges launched; /* its mask at launch, if that is known and this is a survey */
    /* Set for another step's rank, which only counts as load: its owner, as in "another job". */
    const char *other_step;
    /* Set for a step's processes outside any rank: their name, as in "the batch script". */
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
    struct ranges gpus;   /* those that it works on */
    struct ranges policy; /* the NUMA nodes that its memory is bound to or prefers */
    struct {
        struct residence {
            uint32_t node;
            int64_t bytes;
        } * at;
        size_t count;
    } memory;
};

/* What started the ranks, which decides the syntax of the advice. */
enum launcher { BY_SRUN, BY_OPEN_MPI, BY_MPICH };

/* What srun was given. All zero if nothing. */
struct asked {
    const char *bind; /* as in SLURM_CPU_BIND */
    int64_t cpus_per_task;
    bool one_thread_per_core, overcommit;
};

/* A step's ranks on one node, by local id. It owns all but its texts. */
struct placement {
    struct ranges allocated, job_cpus; /* the step's CPUs, and its job's */
    bool threads_as_cores;             /* Slurm may be treating each hardware thread as a core */
    struct asked asked;
    enum launcher launcher;
    size_t ranks_per_task; /* more than 1 where ranks inherit one task's CPUs, as under torchrun */
    bool observed;         /* otherwise each rank counts as one busy thread */
    struct placed_rank *at;
    size_t count;
};

/* Frees what a rank holds. */
void placed_rank_free(struct placed_rank *rank);

/* Frees the ranks and the CPU lists. */
void placement_free(struct placement *placement);

/* Appends a finding for each binding problem. */
void binding_judge(const struct machine *machine, const struct placement *placement,
                   struct findings *out);

/* Whether a finding may be only a burst: of busy processes, or of ranks on their first GPU. */
bool binding_may_be_burst(const struct finding *finding);

/* Whether such a finding has lasted long enough to be reported, given that every survey in the last
 * `elapsed` milliseconds has made it. */
bool binding_is_sustained(const struct finding *finding, int64_t elapsed);
