/* librollcall-mpi.so: records on a page which MPI call its rank is in. It sends no MPI message,
 * starts no thread and changes no result.
 *
 * It is built without mpi.h. Every argument is passed on as a word, and the MPI's ABI says how
 * to read them. Until MPI_Init has returned, `page` is NULL and calls pass straight through. It
 * takes no lock in a call that moves data.
 *
 *   attach    detects an MPI library, and redirects its callers to the wrappers
 *   wrappers  the replacements of the MPI's functions, generated from calls.def
 *   setup     MPI_Init: the ABI's constants and the page
 *   messages  point-to-point calls and requests, inlined into the wrappers
 *   shortcuts the usual cases of those, in fewer instructions
 *   comms     communicators and collectives
 */
#pragma once

#include "../core/core.h"
#include "ipc/calls.h"

#define MAX_ARGUMENTS 12
#define OP_COUNT 12
#define NO_COMM PAGE_COMMS
#define ROUTE_BITS 8
#define NOBODY (-2) /* as a peer: MPI_PROC_NULL, or one that is not valid */

typedef int mpi_function();

/* A call's arguments, counted from 1. */
struct call {
    enum call_id id;
    bool large;
    word *at;
    bool separate; /* it came by the MPI_ name, and that is not an alias of the PMPI_ one */
};

/* The constants and handle format of the attached MPI. */
struct abi {
    word handle_mask; /* MPICH's handles are ints, in a word whose top is undefined */
    word world, no_comm, no_request, no_status, no_type;
    word done_mask, done; /* as on the page */
    word ops[OP_COUNT];
    int any_source;
    unsigned status_ints, source_at; /* the tag follows the source */
    mpi_function *type_size;
};

/* The tracker's own side of an entry in page->comms. */
struct comm {
    word handle; /* 0 once it is freed */
    word group;
    uint64_t id;
    int size, rank;
    int *world_ranks; /* each plus 1, filled as needed; NULL if they are the world's own */
    uint16_t generation;
};

/* What a shortcut needs to know about one rank of one communicator. */
struct route {
    word key; /* the communicator's handle, inverted so that 0 matches nothing */
    int rank, peer;
    uint16_t comm;
    uint32_t comm_id; /* enough of it for page_bucket */
    struct page_peer *counters;
};

/* The calling thread's state. */
struct thread {
    struct page_call *slot;
    uint64_t *handles;
    bool inside;
    uint8_t outer; /* the call that it is inside */
    bool outer_separate;
    word last_type;
    int last_size;
};

extern HIDDEN struct abi abi;
extern HIDDEN struct comm comms[PAGE_COMMS];
extern HIDDEN struct route routes[1 << ROUTE_BITS]; /* a cache; empty if `threaded` */
extern HIDDEN bool threaded;                        /* MPI_THREAD_MULTIPLE */
extern HIDDEN bool eager_tuned; /* the job has changed an eager limit of its MPI */
extern HIDDEN __thread struct thread thread __attribute__((tls_model("initial-exec")));

enum abi_kind { ABI_UNKNOWN, ABI_OPEN_MPI, ABI_MPICH };

/* attach.c: the MPI library whose calls are wrapped. */
struct attachment {
    enum abi_kind abi;
    bool complete;    /* all of its callers have been redirected */
    bool initialized; /* MPI_Init has been called, so no other library will be attached */
};
extern HIDDEN struct attachment attachment;

/* The library's own functions, by call, `large` and `separate`. */
extern HIDDEN mpi_function *real[CALL_COUNT][2][2];

/* A function of the library that has no wrapper, or NULL. */
mpi_function *attach_function(const char *name);

/* setup.c: runs MPI_Init or MPI_Init_thread, and makes the page. */
int setup_call(struct call call);

/* Gives the calling thread its slot on the page. */
void setup_adopt_thread(void);

/* comms.c: adds MPI_COMM_WORLD as the first entry. */
void comms_add_world(void);

/* Frees the groups that the tracker holds, which the MPI would report as leaked. */
void comms_release_groups(void);

/* A handle's index in `comms`, or NO_COMM. */
unsigned comms_search(word handle);

/* The world rank of a communicator's member, or NOBODY. The result is cached. */
int comms_translate(struct comm *comm, int rank);

/* Runs and records a collective call. */
int comms_collective(struct call call);

/* Forgets the handle of a freed communicator. */
void comms_retire(word handle);

/* wrappers.c: the wrapper of a call, or NULL if the call has no such form. */
mpi_function *wrapper_for(enum call_id id, bool large, bool separate);

/* Calls a function with the call's arguments. */
INLINE int invoke(mpi_function *function, struct call call)
{
    const word *a = call.at;
    unsigned count = call_rows[call.id].arguments;
    if (count <= 6)
        return function(a[1], a[2], a[3], a[4], a[5], a[6]);
    if (count == 7)
        return function(a[1], a[2], a[3], a[4], a[5], a[6], a[7]);
    return function(a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12]);
}

/* Calls the MPI's own function. */
INLINE int call_real(struct call call)
{
    return invoke(real[call.id][call.large][call.separate], call);
}

/* The size of a datatype. The null one must raise its error in the program's call, not in ours. */
INLINE int type_size(word type)
{
    int size = 0;
    type &= abi.handle_mask;
    if (type && type != abi.no_type)
        abi.type_size(type, &size);
    return size;
}

/* Records that the thread has entered a call. */
INLINE struct page_call *enter(struct call call, enum call_state state, unsigned op_count,
                               unsigned handle_count)
{
    struct page_call *slot = thread.slot;
    thread.inside = true;
    thread.outer = (uint8_t)call.id;
    /* With the padding, these and the count are one store. */
    const uint8_t fields[4] = {(uint8_t)call.id, (uint8_t)state, (uint8_t)op_count};
    __builtin_memcpy((char *)slot + offsetof(struct page_call, call), fields, sizeof fields);
    slot->handle_count = handle_count;
    return slot;
}

/* Records that the call has returned, and returns `result`. */
INLINE int leave(struct page_call *slot, bool progressed, int result)
{
    if (progressed) {
        slot->state = OUTSIDE;
        slot->progress++;
    } else {
        slot->polls++;
    }
    thread.inside = false;
    if (UNLIKELY(result))
        mark_inexact();
    return result;
}

/* The handle at this index of an array. */
INLINE word handle_at(word array, size_t index)
{
    return abi.handle_mask == UINT32_MAX ? ((const uint32_t *)pointer(array))[index]
                                         : ((const word *)pointer(array))[index];
}

/* The value of a count argument. */
INLINE int64_t count_at(struct call call, unsigned position)
{
    return call.large ? (int64_t)call.at[position] : (int)call.at[position];
}

/* Like comms_search, with a fast path for MPI_COMM_WORLD. */
INLINE unsigned comm_find(word handle)
{
    handle &= abi.handle_mask;
    return handle == abi.world ? 0 : comms_search(handle);
}

/* The world rank of a communicator's member; or ANYONE or NOBODY. */
INLINE int world_rank(unsigned comm, int rank)
{
    if (UNLIKELY((unsigned)rank >= (unsigned)comms[comm].size))
        return rank == abi.any_source ? ANYONE : NOBODY;
    if (!comms[comm].world_ranks)
        return rank;
    return comms[comm].world_ranks[rank] ? comms[comm].world_ranks[rank] - 1
                                         : comms_translate(&comms[comm], rank);
}

/* The one entry of `routes` that can hold this member of a communicator. */
INLINE struct route *route_entry(word handle, int rank)
{
    uint32_t hash = (uint32_t)handle * 0x9e3779b1U >> (32 - ROUTE_BITS);
    return &routes[(hash + (unsigned)rank) % (1U << ROUTE_BITS)];
}

/* Records a request that the real call has just made. Returns its entry, or NULL. */
INLINE struct page_request *request_record(word handle, struct page_op op, bool persistent)
{
    struct page_request *entry =
        (handle & abi.done_mask) == abi.done ? NULL : page_request(page, handle, 0);
    if (!entry) { /* a send without an entry only makes its wait opaque */
        if (UNLIKELY(op.kind == OP_RECEIVE || persistent))
            mark_inexact();
        return NULL;
    }
    entry->handle = handle;
    entry->op = op;
    entry->active = !persistent;
    entry->persistent = persistent;
    entry->generation = comms[op.comm].generation;
    entry->counter = 0;
    return entry;
}
