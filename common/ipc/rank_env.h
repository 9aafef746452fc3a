/* A process's rank in a training framework, from the variables that its launcher set. It needs only
 * libc and allocates nothing, so trackers can use it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What gave a rank its number. */
enum rank_source {
    RANK_BY_VARIABLES, /* RANK and WORLD_SIZE, from a wrapper script or another launcher */
    RANK_BY_TORCHRUN,  /* the same, from torchrun */
    RANK_BY_SPAWN,     /* the order in which torch.multiprocessing.spawn started the processes */
};

/* Starts the name of a world whose ranks have their numbers from variables. */
#define TORCH_WORLD_PREFIX "torch-"

/* Starts the name of a world whose ranks are numbered by RANK_BY_SPAWN. */
#define SPAWN_WORLD_PREFIX "spawn-"

/* What is said wherever such ranks are named. */
#define SPAWN_NUMBERING "Ranks are numbered in the order in which spawn started their processes."

/* A rank's place in its run. */
struct rank_env {
    enum rank_source source;
    int rank, size;             /* the global rank, which is less than the world size */
    int local_rank, local_size; /* -1 if unknown */
    int restart;                /* how often this node's torchrun has restarted after a failure */
    uint64_t run;               /* the same for all ranks of one run in a job, on every node */
};

/* Returns a variable's value, or NULL. */
typedef const char *rank_env_lookup(const void *context, const char *name);

/* False unless RANK and WORLD_SIZE are valid. With a NULL `lookup`, it uses getenv. */
bool rank_env_read(struct rank_env *env, rank_env_lookup *lookup, const void *context);
