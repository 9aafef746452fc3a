/* Prepares a hunt or a sweep: its nodes, their Slurm allocation, and the command line of a run. */
#pragma once

#include "cli/hunt/runner.h"
#include "cli/lib/command.h"

/* The options that both commands take, and their help. */
#define ALLOCATION_OPTIONS                                                                         \
    {"nodelist", required_argument, .val = 'w'}, {"timeout", required_argument},                   \
        {"srun", required_argument}, {"salloc", required_argument},                                \
    {                                                                                              \
        "launcher", required_argument                                                              \
    }
#define ALLOCATION_HELP                                                                            \
    "  -w, --nodelist NODES   the nodes; by default, those of the present allocation\n"            \
    "  --timeout TIME         a run that lasts longer has hung (default: 5m, and once some\n"      \
    "                         have passed, ten times the longest of those, or at least 20s)\n"     \
    "  --srun 'OPTIONS'       for each run, such as '--ntasks-per-node=4 --mpi=pmix'\n"            \
    "  --salloc 'OPTIONS'     for the allocation, if one is made, such as '-p debug -t 60'\n"      \
    "  --launcher MPIEXEC     start each run with this mpiexec, and not with srun\n"

/* Sets up the runner from the options, or fails the call. If no nodes are named and there is no
 * allocation, `size` nodes are allocated. Close the result in either case. */
struct allocation *allocation_open(struct invocation *call, int64_t size, struct runner *runner);

/* Releases the nodes, removes the probe and frees the allocation. */
void allocation_close(struct allocation *allocation);
