/* The table of MPI calls, for the tracker and for those who read its page. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "ipc/page.h"

/* The MPI tracker's library. */
#define TRACKER_FILE "librollcall-mpi.so"

/* How a call is tracked. */
enum shape {
    SHAPE_OPAQUE,
    SHAPE_INIT,
    SHAPE_FINALIZE,
    SHAPE_ABORT,
    SHAPE_MESSAGE,
    SHAPE_POST,
    SHAPE_START,
    SHAPE_DROP,
    SHAPE_WAIT,
    SHAPE_COLLECTIVE
};

/* Whose data a rank cannot leave a collective without. */
enum needs { NEEDS_SOME, NEEDS_ALL, NEEDS_ROOT, ROOT_NEEDS_ALL };

/* Files and windows have collective calls too, and are followed as if they were communicators. */
enum handle_kind { ON_COMM, ON_FILE_HANDLE, ON_WINDOW };

/* One row of calls.def. */
struct call_row {
    char name[PAGE_CALL_NAME]; /* not a pointer, which every program would have to relocate */
    uint8_t arguments;
    enum shape shape;
    /* Positions of arguments; 0 for none. A root's type follows its `root_count`. */
    uint8_t comm, count, type, peer, tag, source, source_tag, root, root_count, op;
    uint8_t request, status, flag, index, done, made;
    enum op_kind sends;
    enum needs needs;
    enum handle_kind on, makes;
    bool peeks, persistent, frees;
    bool uncounted; /* it moves messages that the tracker does not count */
};

/* The numbers of the calls, as written on a page of kind PAGE_MPI. */
enum call_id {
    CALL_NONE,
#define CALL(name, ...) CALL_##name,
#define LARGE CALL
#include "ipc/calls.def"
    CALL_COUNT
};

/* In the header, so that the compiler can fold a row into its wrapper. */
static const struct call_row call_rows[CALL_COUNT] = {
    {"an MPI call"},
#define CALL(name, ...) {"MPI_" #name, __VA_ARGS__},
#define LARGE CALL
#include "ipc/calls.def"
};

/* A later tracker's call gets the row of an unknown one. */
static inline const struct call_row *call_row(unsigned id)
{
    return &call_rows[id < CALL_COUNT ? id : CALL_NONE];
}
