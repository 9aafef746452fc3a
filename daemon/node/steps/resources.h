/* Checks that the node has the memory and the fabric that a step needs.
 *
 * The resources are read as the step opens, before its own tasks take any. They are judged once the
 * launch check has said what kind of program this is.
 */
#pragma once

#include "health/check.h"

/* A number is -1 where the node has no such thing, or it cannot be read. */
struct node_resources {
    int64_t memory_total, memory_available, overcommit;
    int64_t pool, largest_block;
    int64_t shm_size, shm_used;
    int64_t ports_active, contexts_free;
    int64_t uncorrected;
    struct findings links; /* fabric.link */
};

/* What a step needs of this node. */
struct step_needs {
    int64_t memory; /* granted on this node; 0 if Slurm does not count memory */
    int64_t ranks, nodes;
    int64_t memlock; /* -1 if unlimited */
    bool uses_fabric;
    bool job_was_here, others_are_here; /* steps that may hold what is missing */
};

/* Runs the checks that measure the resources. Set the pass's `job_running`. */
void node_resources_read(struct node_resources *resources, struct check_pass *pass);

/* Appends a finding for each resource that the step lacks. */
void resources_judge(const struct node_resources *resources, const struct step_needs *needs,
                     const struct config *config, struct findings *out);
