/* Who started whom among a node's processes, and which of them are mpirun's ranks. */
#pragma once

#include "binding/binding.h"

struct relative {
    int pid, parent;
};

/* Sorted by parent. */
struct family {
    struct relative *at;
    size_t count;
};

void family_read(struct family *family);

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
