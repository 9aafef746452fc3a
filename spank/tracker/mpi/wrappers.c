/* The replacements of the MPI's functions. Both the MPI_ and the PMPI_ name of a call lead here,
 * since Fortran's bindings and profiling tools call the PMPI_ one. */
#include "shortcuts.h"

const char tracker_file[] = TRACKER_FILE;
struct abi abi;
bool threaded, eager_tuned;
int open_wildcards;
__thread struct thread thread __attribute__((tls_model("initial-exec")));

/* Handles a call made before the thread has a slot, or inside another call. An MPI makes calls of
 * its own for files, windows and communicators, alike on all ranks. Any other nested call comes
 * from the program's callback, or follows an exception out of the outer call. */
static int track_nested(struct call call)
{
    const struct call_row *row = &call_rows[call.id], *outer = &call_rows[thread.outer];
    if (row->shape == SHAPE_INIT && !thread.inside)
        return setup_call(call);
    if (page && !thread.inside) { /* the thread's first call */
        setup_adopt_thread();
        return invoke(wrapper_for(call.id, call.large, call.separate), call);
    }
    if (UNLIKELY(!attachment.initialized) && !thread.inside)
        page_report_unwatched(UNWATCHED_NO_INIT);
    if (thread.outer_separate && call.id == thread.outer) /* MPI_X has called PMPI_X */
        return call_real(call);
    if (page && row->frees && row->comm && call.at[row->comm])
        comms_retire(row->on == ON_FILE_HANDLE ? *(word *)pointer(call.at[row->comm])
                                               : handle_at(call.at[row->comm], 0));
    else if (page && outer->shape != SHAPE_OPAQUE && outer->shape != SHAPE_INIT &&
             outer->shape != SHAPE_ABORT && !outer->made && outer->on == ON_COMM &&
             row->shape != SHAPE_DROP) {
        mark_inexact();
        thread.slot->progress++;
    }
    return call_real(call);
}

static int track_start(struct call call)
{
    const struct call_row *row = &call_rows[call.id];
    struct page_call *slot = enter(call, INSIDE, 0, 0);
    for (int i = 0; call.at[row->request] && i < (row->count ? (int)call.at[row->count] : 1); i++) {
        word handle = handle_at(call.at[row->request], (size_t)i);
        struct page_request *entry = page_request(page, handle, handle);
        if (!entry)
            continue;
        struct page_request was = *entry;
        was.op.comm %= PAGE_COMMS;
        entry->active = true;
        if (was.generation != comms[was.op.comm].generation)
            mark_inexact();
        note_posted(was.op);
    }
    return leave(slot, true, call_real(call));
}

/* A cancelled or freed receive may or may not take a message. It is left uncounted, so the message
 * appears to be in flight, and no deadlock is proved from it. */
static int track_drop(struct call call)
{
    const struct call_row *row = &call_rows[call.id];
    struct page_call *slot = enter(call, INSIDE, 0, 0);
    word handle = call.at[row->request] ? handle_at(call.at[row->request], 0) : abi.no_request;
    struct page_request *entry = page_request(page, handle, handle);
    if (entry && entry->active && entry->op.kind == OP_RECEIVE && (row->frees || entry->persistent))
        mark_inexact();
    if (entry && entry->active && is_wildcard(entry->op))
        __atomic_sub_fetch(&open_wildcards, 1, __ATOMIC_RELAXED);
    if (entry && row->frees)
        entry->handle = 0;
    else if (entry && entry->active)
        entry->op.kind = OP_OPAQUE;
    return leave(slot, true, call_real(call));
}

static int track_rare(struct call call)
{
    const struct call_row *row = &call_rows[call.id];
    if (row->shape == SHAPE_START)
        return track_start(call);
    if (row->shape == SHAPE_DROP)
        return track_drop(call);
    struct page_call *slot = enter(call, INSIDE, 0, 0);
    if (row->uncounted)
        mark_inexact();
    if (row->frees && call.at[row->comm])
        comms_retire(handle_at(call.at[row->comm], 0));
    if (row->shape == SHAPE_FINALIZE)
        comms_release_groups();
    if (row->shape == SHAPE_ABORT)
        page->head.abort_status = (int)call.at[2];
    if (row->shape == SHAPE_ABORT || row->shape == SHAPE_FINALIZE)
        page->head.phase = row->shape == SHAPE_ABORT ? PHASE_ABORT : PHASE_FINALIZE;
    int result = call_real(call);
    if (row->shape == SHAPE_FINALIZE)
        page->head.phase = PHASE_DONE;
    return leave(slot, true, result);
}

INLINE int track(struct call call)
{
    enum shape shape = call_rows[call.id].shape;
    return shape == SHAPE_MESSAGE      ? track_message(call)
           : shape == SHAPE_POST       ? track_post(call)
           : shape == SHAPE_WAIT       ? track_wait(call)
           : shape == SHAPE_COLLECTIVE ? comms_collective(call)
                                       : track_rare(call);
}

/* For the few MPIs in which the two names are different functions. One copy serves all calls. */
static int track_separate(struct call call)
{
    if (!thread.slot || thread.inside || call_rows[call.id].shape == SHAPE_INIT)
        return track_nested(call);
    thread.outer_separate = true;
    int result = track(call);
    thread.outer_separate = false;
    return result;
}

/* The slow paths are separate functions, so that the fast path keeps its arguments in
 * registers. */
/* clang-format off */
#define LIST_1(type) type a1
#define LIST_2(type) LIST_1(type), type a2
#define LIST_3(type) LIST_2(type), type a3
#define LIST_4(type) LIST_3(type), type a4
#define LIST_5(type) LIST_4(type), type a5
#define LIST_6(type) LIST_5(type), type a6
#define LIST_7(type) LIST_6(type), type a7
#define LIST_8(type) LIST_7(type), type a8
#define LIST_9(type) LIST_8(type), type a9
#define LIST_10(type) LIST_9(type), type a10
#define LIST_12(type) LIST_10(type), type a11, type a12
#define LIST_0 LIST_1 /* a register that nobody set is passed on, and nobody reads it */

#define WRAP(symbol, id, large, list) \
    static __attribute__((noinline, cold)) int nested_##symbol(list(word)) \
    { \
        word at[MAX_ARGUMENTS + 1] = {0, list()}; \
        return track_nested((struct call){id, large, at}); \
    } \
    static __attribute__((cold)) int separate_##symbol(list(word)) \
    { \
        word at[MAX_ARGUMENTS + 1] = {0, list()}; \
        return track_separate((struct call){id, large, at, true}); \
    } \
    INLINE int general_##symbol(list(word)) \
    { \
        if (UNLIKELY(!thread.slot || thread.inside) || call_rows[id].shape == SHAPE_INIT) \
            return nested_##symbol(list()); \
        word at[MAX_ARGUMENTS + 1] = {0, list()}; \
        return track((struct call){id, large, at}); \
    } \
    static __attribute__((noinline)) int unusual_##symbol(list(word)) \
    { \
        return general_##symbol(list()); \
    } \
    /* Exported under a name of our own, so that a backtrace shows the call. */ \
    EXPORT int rollcall_MPI_##symbol(list(word)); \
    int rollcall_MPI_##symbol(list(word)) \
    { \
        if (!has_shortcut(id)) \
            return general_##symbol(list()); \
        word at[MAX_ARGUMENTS + 1] = {0, list()}; \
        int result; \
        if (shortcut((struct call){id, large, at}, &result)) \
            return result; \
        result = unusual_##symbol(list()); \
        __asm__ volatile(""); /* a tail call would take this frame out of backtraces */ \
        return result; \
    }
#define WRAP_LIST(symbol, id, large, arguments) WRAP(symbol, id, large, LIST_##arguments)
#define CALL(name, arguments, ...) WRAP_LIST(name, CALL_##name, false, arguments)
#define LARGE(name, arguments, ...) CALL(name, arguments, 0) WRAP_LIST(name##_c, CALL_##name, true, arguments)
#include "ipc/calls.def"

/* A switch, since a table of pointers would be relocated in every process of the job. */
mpi_function *wrapper_for(enum call_id id, bool large, bool separate)
{
    switch (2 * id + large) {
#define CASE(symbol, number) \
    case number: \
        return separate ? (mpi_function *)separate_##symbol : (mpi_function *)rollcall_MPI_##symbol;
#define CALL(name, ...) CASE(name, 2 * CALL_##name)
#define LARGE(name, ...) CASE(name, 2 * CALL_##name) CASE(name##_c, 2 * CALL_##name + 1)
#include "ipc/calls.def"
    default:
        return NULL;
    }
}
/* clang-format on */
