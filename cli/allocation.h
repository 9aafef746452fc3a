/* Where hunt and sweep run the user's program: an allocation, and steps in it side by side. */
#pragma once

#include <sys/types.h>

#include "cli.h"
#include "cli/hunt/bandwidth.h"

/* The options that both commands take, and their help. */
#define ARENA_OPTIONS                                                                              \
    {"nodelist", required_argument}, {"timeout", required_argument}, {"srun", required_argument},  \
        {"salloc", required_argument},                                                             \
    {                                                                                              \
        "launcher", required_argument                                                              \
    }
#define ARENA_HELP                                                                                 \
    "  -w, --nodelist NODES   the nodes; by default, those of the present allocation\n"            \
    "  --timeout TIME         a run that lasts longer has hung (default: 5m, and once some\n"      \
    "                         have passed, ten times the longest of those, or at least 20s)\n"     \
    "  --srun 'OPTIONS'       for each run, such as '--ntasks-per-node=4 --mpi=pmix'\n"            \
    "  --salloc 'OPTIONS'     for the allocation, if one is made, such as '-p debug -t 60'\n"      \
    "  --launcher MPIEXEC     start each run with this mpiexec, and not with srun\n"

struct allocation {
    struct invocation *call;
    struct node_set field;
    struct bandwidths paces;
    size_t quoted, runs;
    bool interrupted;

    /* arena.c's and runner.c's own. */
    struct names launcher, command;
    bool by_srun;
    int64_t timeout, longest_pass;
    pid_t salloc;
    int leash; /* the allocation lasts while this is open */
    char *probe;
};

/* `size` nodes are allocated if none are named and there is no allocation. False after giving up.
 */
bool allocation_open(struct allocation *allocation, struct invocation *call, int64_t size);
void allocation_close(struct allocation *allocation);

/* A trial_runner, whose context is the arena. It shows its progress on standard error. */
bool allocation_run(void *context, struct trial *trials, size_t count);

/* From now on Ctrl-C and SIGTERM are only noted. */
void interrupt_catch(void);
bool interrupt_has_come(void);

/* Starts a program from PATH in a session of its own, so that Ctrl-C does not reach it. */
pid_t spawn_apart(struct names *words, int input, int output, int errors);
