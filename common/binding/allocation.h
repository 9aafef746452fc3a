/* Translates the abstract core numbers of a Slurm allocation into the kernel's CPU numbers.
 *
 * The translation depends on the node's definition in slurm.conf and on Slurm's release, and SPANK
 * reveals neither. So every translation that Slurm might use is tried, those that contradict the
 * tasks' masks are dropped, and only the CPUs on which all the others agree count as allocated.
 */
#pragma once

#include "binding/machine.h"

/* What Slurm says about a step on one node. */
struct cpu_allocation {
    struct ranges cores;     /* the step's abstract core numbers */
    struct ranges job_cores; /* its job's */
    int64_t cpu_count;       /* the CPUs that Slurm counts for `cores`; 0 if unknown */
};

/* Adds the CPUs that are certainly the step's to `cpus`, and its job's to `job_cpus`. `launched` is
 * the union of the tasks' masks at launch. Returns true if Slurm may be treating each hardware
 * thread as a core. */
bool cpu_allocation_resolve(const struct machine *machine, const struct cpu_allocation *allocation,
                            const struct ranges *launched, struct ranges *cpus,
                            struct ranges *job_cpus);

/* Frees the core lists. */
void cpu_allocation_free(struct cpu_allocation *allocation);
