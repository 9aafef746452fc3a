/* Who started whom among a node's processes, and which of them are mpirun's ranks. */
#pragma once

#include "binding/binding.h"

/* A process, as its stat file describes it. */
struct relative {
    int pid, parent, session, threads;
    uint64_t program; /* a hash of its name */
    bool runnable;    /* its main thread runs, or waits for a CPU */
    bool forked;      /* it has not called exec, so it has its parent's environment */
    bool kernel;      /* it is a kernel thread */
    bool launcher;    /* it is srun, mpirun or one of their daemons */
};

/* Parses a stat file. False if it is malformed, or the process has exited. */
bool family_parse_stat(const char *stat, struct relative *process);

/* The same for the file `pid`/stat in `folder`: /proc, or a process's task folder. */
bool family_read_process(int folder, int pid, struct relative *process);

/* Sorted by parent. */
struct family {
    struct relative *at;
    size_t count;
};

/* Lists the node's processes. The caller frees `at`. */
void family_read(struct family *family);

/* The index of the first child of `pid`, or of where it would be. */
size_t family_first_child(const struct family *family, int pid);

/* Appends `pid` and all its descendants, parents first, until there are `most`. */
void family_descend(const struct family *family, int pid, size_t most, struct family *out);

struct mpi_rank {
    int pid, parent; /* a parent's ranks are of one mpirun */
    uint32_t rank;
    enum launcher launcher;
    bool overcommit; /* mpirun has oversubscribed the node, as it was allowed to */
};

struct mpi_ranks {
    struct mpi_rank *at;
    size_t count;
};

/* Appends the descendants of `pid` that an mpirun started as ranks, known by their variables.
 * Reading those can block, so do it in a child. */
void family_find_ranks(const struct family *family, int pid, struct mpi_ranks *out);
