/* Which of a step's GPUs have been used, followed from one reading of the GPUs to the next.
 *
 * Slurm's numbers may fit several sets of GPUs. So verdicts count GPUs, and name an unused one only
 * if the set is certain.
 */
#pragma once

#include "gpu/numbering.h"
#include "proto/step_report.h"

/* What Slurm says about a step's GPUs on one node. */
struct gpu_allocation {
    struct ranges numbers; /* SLURM_STEP_GPUS, or SLURM_JOB_GPUS for a script */
    int64_t requested;     /* how many its options ask for on this node; 0 if unknown */
    bool fractional;       /* it has shards or MPS shares */
    bool interactive;      /* it is a shell */
    bool translated;       /* the step's `gpus` have been made the driver's indexes */
};

/* What is remembered between readings. Start it as {0}, but for `read_at`. */
struct gpu_history {
    int64_t read_at;           /* of the last reading, or when the step opened */
    int64_t unchanged_for;     /* since the step opened, or last began to use a GPU */
    bool incomplete;           /* readings were missed, so a GPU may have been used unseen */
    struct ranges own;         /* the GPUs on which its own processes have been seen */
    int64_t busy_at[MAX_GPUS]; /* by index: when one of those last computed, or 0 */
};

/* For each process of a reading, at the same indexes, the pid of its slurmstepd; 0 for none. */
struct gpu_owners {
    int at[MAX_GPUS][MAX_GPU_PROCESSES];
};

/* Whether the reading is a whole one, of GPUs that all work. */
bool gpu_reading_is_usable(const struct gpu_facts *facts);

/* Adds a reading to the use of the step that `stepd` runs. Activity that belongs to no step counts
 * as its own: it may be an MPS server, a container's daemon or a process that has just exited.
 * Returns whether a verdict may have changed. */
bool gpu_use_observe(struct gpu_use *use, struct gpu_history *history,
                     const struct gpu_allocation *allocation, int stepd,
                     const struct gpu_facts *facts, const struct gpu_owners *owners);

/* Adds the GPUs on which the step has computed lately. */
void gpu_history_busy(const struct gpu_history *history, struct ranges *busy);

/* Adds another step's use of the same node to `total`, which starts as {0}. */
void gpu_use_add(struct gpu_use *total, const struct gpu_use *use);

/* How many of the GPUs that were asked for have not been used. Adds them to `named` if it is
 * certain which they are. */
int64_t gpu_use_idle(const struct gpu_use *use, struct ranges *named);

/* Appends binding.gpu-idle if it applies to a job's total use of one node. */
void gpu_use_judge(const struct gpu_use *total, struct findings *out);

/* Frees its sets. */
void gpu_use_free(struct gpu_use *use);
