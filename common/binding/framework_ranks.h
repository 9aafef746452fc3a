/* Finds the ranks of a training framework, such as PyTorch, among a step's processes.
 *
 * Under torchrun one task has many ranks, and each rank has data loaders that inherit its
 * variables. Tasks that are ranks only by SLURM_PROCID are not listed: they keep Slurm's numbers.
 * The job controls all that is read here, and reading it can block, so call these in a child.
 */
#pragma once

#include "base/text.h"
#include "binding/process_tree.h"
#include "ipc/rank_env.h"
#include "proto/step_report.h"

/* The most that are listed, of one step on one node. */
#define MAX_FRAMEWORK_RANKS 1024

/* One rank. */
struct framework_rank {
    int pid;            /* the process that runs the program, below any wrapper script */
    int64_t start_time; /* of that process; see procfs/pidfd.h */
    int parent;         /* the parent of its topmost process: torchrun's agent, for instance */
    int task;           /* the pid of the task that it is, or descends from */
    struct rank_env env;
};

/* A list of them. Start it as {0}; the caller frees `at`. */
struct framework_ranks {
    struct framework_rank *at;
    size_t count;
};

/* Appends the ranks that are, or descend from, the `count` tasks of one step. `proc` is an open
 * /proc. A rank's descendants, which process_tree_descend lists, are its workers. */
void framework_ranks_find(int proc, const struct process_tree *tree, const int *tasks, size_t count,
                          struct framework_ranks *out);

/* The same for the tasks in a step's report that have not ended. */
void framework_ranks_of_step(int proc, const struct process_tree *tree,
                             const struct step_report *report, struct framework_ranks *out);

/* The name of the rank's run, the same on all its nodes. */
struct label framework_rank_world(const struct framework_rank *rank);

/* Whether the task is torchrun's agent, or has one among its descendants. */
bool framework_task_has_torchrun(int proc, const struct process_tree *tree, int task);

/* Whether the process runs a Python interpreter. This alone cannot block. */
bool process_is_python(int proc, int pid);
