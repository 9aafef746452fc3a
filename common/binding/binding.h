/* Are the ranks of one node well placed? A pure function of the machine, the allocation, what was
 * asked for, and what was seen. */
#pragma once

#include "binding/machine.h"
#include "finding/finding.h"

struct busy_thread {
    struct ranges cpus;
    int64_t waited; /* for a CPU, in thousandths of the time; -1 if unknown */
};

struct placed_rank {
    uint32_t rank;
    struct ranges cpus;     /* once observed, those of its busy threads, if it has any */
    struct ranges launched; /* its mask at launch, if that is known and this is a later look */
    /* Set if it is not one of the ranks that are judged: whose it is, as in "another job". */
    const char *stranger;

    /* Observed. */
    int pid;
    int64_t thread_count;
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

void placement_free(struct placement *placement);

/* Appends what is wrong. */
void binding_judge(const struct machine *machine, const struct placement *placement,
                   struct findings *out);
