/* A node's process tree, and the ranks in it that mpirun started. */
#pragma once

#include "binding/binding.h"
#include "ipc/message.h"
#include "procfs/stat.h"

/* A process, as its stat file describes it. */
struct tree_process {
    int pid, parent, session, threads;
    uint64_t program; /* a hash of its name */
    bool runnable;    /* its main thread runs, or waits for a CPU */
    bool forked;      /* it has not called exec, so it has its parent's environment */
    bool kernel;      /* it is a kernel thread */
    bool launcher;    /* it is srun, mpirun or one of their daemons */
};

/* Fills in a process. False if it has exited. */
bool process_tree_from_stat(const struct proc_stat *stat, struct tree_process *process);

/* The same for the file `pid`/stat in `folder`: /proc, or a process's task folder. */
bool process_tree_read_process(int folder, int pid, struct tree_process *process);

/* A list of processes, sorted by parent. */
struct process_tree {
    struct tree_process *at;
    size_t count;
};

/* Lists the node's processes. The caller frees `at`. */
void process_tree_read(struct process_tree *tree);

/* The index of the first child of `pid`, or of where it would be. */
size_t process_tree_first_child(const struct process_tree *tree, int pid);

/* Loops `i` over the indexes of the children of the process `of`. */
#define process_tree_each_child(i, tree, of)                                                       \
    for (size_t(i) = process_tree_first_child(tree, of);                                           \
         (i) < (tree)->count && (tree)->at[i].parent == (of); (i)++)

/* Appends `pid` and all its descendants, parents first, until there are `most`. */
void process_tree_descend(const struct process_tree *tree, int pid, size_t most,
                          struct process_tree *out);

/* Reads a process's "environ" or "cmdline" into `text`, and points `fields` at its strings. That
 * can block, so do it in a child. False if the file cannot be read whole. */
bool process_read_fields(int proc, int pid, const char *name, struct buf *text,
                         struct message *fields);

/* A rank that mpirun started. */
struct mpi_rank {
    int pid, parent; /* a parent's ranks are of one mpirun */
    uint32_t rank;
    enum launcher launcher;
    bool overcommit; /* mpirun has oversubscribed the node, as it was allowed to */
};

/* A list of them. The caller frees `at`. */
struct mpi_ranks {
    struct mpi_rank *at;
    size_t count;
};

/* Appends the descendants of `pid` that an mpirun started as ranks, known by their variables.
 * Reading those can block, so do it in a child. */
void process_tree_find_ranks(const struct process_tree *tree, int pid, struct mpi_ranks *out);
