/* What a verdict can look up about a step's nodes, beyond their step reports. */
#pragma once

#include "finding/finding.h"

/* Facts about one node. The pointers are borrowed, and members are NULL or 0 where unknown. */
struct node_facts {
    const char *module;
    size_t module_size;
    const char *cpu_model, *cpu_flags, *shape;
    const struct findings *findings; /* of its health */
    bool silent, down, drained;
};

/* A callback that gives those facts, with its context. */
struct node_lookup {
    struct node_facts (*node)(void *context, const char *name);
    void *context;
    const struct step_report *script; /* the job's batch step, if mpirun has ranks there too */
    int64_t other_steps_until; /* when the job last had another step of srun's; set if this waits */
};
