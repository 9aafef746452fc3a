/* librollcall-mpi.so: notes on a page which MPI call its rank is in. It sends no MPI message,
 * starts no thread and changes no result.
 *
 * It is built without mpi.h. Every argument is passed on as a word, and the MPI's family, learnt at
 * MPI_Init, says how to read them. Until then, and on an MPI that it does not know, `page` is NULL
 * and calls pass straight through. It takes no lock in a call that moves data.
 *
 *   wrappers   the exported functions, made from calls.def
 *   link       finds the real MPI
 *   bystander  keeps out of the way of programs that have none, and of containers
 *   setup      MPI_Init: the family, the page, and telling the daemon
 *   messages   point-to-point calls and requests, inlined into the wrappers
 *   comms      communicators and collectives
 */
#pragma once

#include "local/page.h"

#define EXPORT __attribute__((visibility("default")))
#define HIDDEN __attribute__((visibility("hidden")))
#define INLINE static inline __attribute__((always_inline))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#define MAX_ARGUMENTS 12
#define OP_COUNT 12
#define NO_COMM PAGE_COMMS
#define NOBODY (-2) /* as a peer: MPI_PROC_NULL, or one that is not valid */

typedef uintptr_t word;
typedef int mpi_function();

/* A call's arguments, counted from 1. */
struct call {
    enum call_id id;
    bool large;
    word *at;
};

INLINE void *pointer(word value)
{
    return (void *)value; /* NOLINT(performance-no-int-to-ptr): that is what the argument is */
}

struct family {
    word handle_mask; /* MPICH's handles are ints, in a word whose top is undefined */
    word world, no_comm, no_request, no_status;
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

struct thread {
    struct page_call *slot;
    uint64_t *handles;
    bool inside;
    uint8_t outer; /* the call that it is inside */
    word last_type;
    int last_size;
};

extern HIDDEN struct page *page;
extern HIDDEN struct family family;
extern HIDDEN struct comm comms[PAGE_COMMS];
extern HIDDEN bool threaded;
extern HIDDEN __thread struct thread thread __attribute__((tls_model("initial-exec")));

/* link.c */
extern HIDDEN mpi_function *real[CALL_COUNT][2];
extern HIDDEN bool direct; /* the real functions are known, and no other tool stands before them */

/* A symbol of the MPI library, or NULL. `own` leaves out the libraries that it loads. */
void *link_symbol(const char *name, bool own);

bool link_is_named(const char *part_of_name);

/* The real function, or one that fails if there is none; and another tool's MPI_ function, or NULL.
 */
mpi_function *link_real(enum call_id id, bool large);
mpi_function *link_tool(enum call_id id, bool large);

/* setup.c */
int setup_call(struct call call);
void setup_adopt_thread(void);

/* comms.c */
void comms_add_world(void);
void comms_release_groups(void); /* or the MPI would report them as leaked */
unsigned comms_search(word handle);
int comms_translate(struct comm *comm, int rank);
int comms_collective(struct call call);
void comms_retire(word handle);

/* wrappers.c: a call made inside another, or before there is a page. */
int track_aside(struct call call);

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

INLINE int call_real(struct call call)
{
    mpi_function *function = real[call.id][call.large];
    return invoke(UNLIKELY(!function) ? link_real(call.id, call.large) : function, call);
}

INLINE void spoil(void)
{
    page->head.inexact = true;
}

INLINE struct page_call *enter(struct call call, enum call_state state, unsigned op_count,
                               unsigned handle_count)
{
    if (UNLIKELY(!thread.slot))
        setup_adopt_thread();
    struct page_call *slot = thread.slot;
    thread.inside = true;
    thread.outer = (uint8_t)call.id;
    slot->call = (uint8_t)call.id;
    slot->state = (uint8_t)state;
    slot->op_count = (uint8_t)op_count;
    slot->handle_count = handle_count;
    return slot;
}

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
        spoil();
    return result;
}

/* The handle at this place of an array. */
INLINE word handle_at(word array, size_t index)
{
    return family.handle_mask == UINT32_MAX ? ((const uint32_t *)pointer(array))[index]
                                            : ((const word *)pointer(array))[index];
}

INLINE int64_t count_at(struct call call, unsigned position)
{
    return call.large ? (int64_t)call.at[position] : (int)call.at[position];
}

/* Its place in `comms`, or NO_COMM. */
INLINE unsigned comm_find(word handle)
{
    handle &= family.handle_mask;
    return handle == family.world ? 0 : comms_search(handle);
}

INLINE int world_rank(unsigned comm, int rank)
{
    if (UNLIKELY((unsigned)rank >= (unsigned)comms[comm].size))
        return rank == family.any_source ? ANYONE : NOBODY;
    if (!comms[comm].world_ranks)
        return rank;
    return comms[comm].world_ranks[rank] ? comms[comm].world_ranks[rank] - 1
                                         : comms_translate(&comms[comm], rank);
}

/* Notes a request that the real call has just made. */
INLINE void request_note(word handle, struct page_op op, bool persistent)
{
    struct page_request *entry =
        (handle & family.done_mask) == family.done ? NULL : page_request(page, handle, 0);
    if (!entry) { /* a send without an entry only makes its wait opaque */
        if (UNLIKELY(op.kind == OP_RECEIVE || persistent))
            spoil();
        return;
    }
    *entry = (struct page_request){handle, op, !persistent, persistent, comms[op.comm].generation};
}
