/* Point-to-point calls and requests. These are inlined, so that each wrapper keeps only what its
 * row of the table asks for.
 *
 * A send is counted when it is posted and a receive when it completes. Between two ranks the counts
 * then differ exactly while some message has been sent and not yet received.
 */
#pragma once

#include <stdlib.h>

#include "tracker.h"

#define MAX_STATUS_INTS 6

/* Receives posted from anyone or with any tag, which need their status to be counted. */
extern HIDDEN int open_wildcards;

/* Counts a message to or from a peer. */
INLINE void count_message(struct page_op op, bool sent)
{
    struct page_peer *entry = &page->peers[(unsigned)op.peer % PAGE_PEERS];
    if (UNLIKELY(entry->key != op.peer + 1) && !(entry = page_find_peer(op.peer)))
        return;
    uint32_t *counter = &(sent ? entry->sent : entry->got)[page_bucket(comms[op.comm].id, op.tag)];
    if (UNLIKELY(threaded))
        __atomic_add_fetch(counter, 1, __ATOMIC_RELAXED);
    else
        ++*counter;
}

/* Whether it is a receive from any source or with any tag. */
INLINE bool is_wildcard(struct page_op op)
{
    return op.kind == OP_RECEIVE && (op.peer == ANYONE || op.tag == ANYONE);
}

/* Counts a completed receive. `status` may be NULL. */
INLINE void count_receive(struct page_op op, const int *status)
{
    if (is_wildcard(op) && status) {
        op.peer = world_rank(op.comm, status[abi.source_at]);
        op.tag = status[abi.source_at + 1];
    }
    if (op.peer >= 0 && op.tag >= 0)
        count_message(op, false);
    else
        mark_inexact();
}

/* The kind of a standard-mode send, by its size. A type's size is cached by its handle, which the
 * MPI may have reused, so it is asked again before a send is called large. */
INLINE enum op_kind classify_send(struct call call)
{
    const struct call_row *row = &call_rows[call.id];
    int64_t count = count_at(call, row->count);
    word type = call.at[row->type] & abi.handle_mask;
    count = count < 0 ? 0 : count < LARGE_SEND ? count : LARGE_SEND;
    if (UNLIKELY(type != thread.last_type || count * thread.last_size >= LARGE_SEND)) {
        thread.last_type = type;
        thread.last_size = type_size(type);
    }
    int64_t bytes = count * thread.last_size;
    return bytes < SMALL_SEND                  ? OP_SMALL_SEND
           : bytes < LARGE_SEND || eager_tuned ? OP_SEND
                                               : OP_LARGE_SEND;
}

/* Whether this call can ever take one of shortcuts.h. */
INLINE bool has_shortcut(enum call_id id)
{
    const struct call_row *row = &call_rows[id];
    return id == CALL_Wait ||
           ((row->shape == SHAPE_MESSAGE || row->shape == SHAPE_POST) &&
            !row->peer != !row->source && !row->peeks && !row->flag && !row->persistent);
}

/* Caches the route to a peer that has counters, for the shortcuts. */
INLINE void route_remember(struct page_op op, int rank)
{
    struct page_peer *counters = &page->peers[(unsigned)op.peer % PAGE_PEERS];
    const struct comm *comm = &comms[op.comm];
    if (!threaded && op.peer >= 0 && counters->key == op.peer + 1)
        *route_entry(comm->handle, rank) =
            (struct route){~comm->handle, rank, op.peer, op.comm, (uint32_t)comm->id, counters};
}

/* The op of the call's send, or of its receive. A send to nobody keeps a peer below 0. */
INLINE struct page_op describe(struct call call, unsigned comm, bool sending)
{
    const struct call_row *row = &call_rows[call.id];
    if (UNLIKELY(comm == NO_COMM))
        return (struct page_op){.peer = NOBODY, .call = (uint8_t)call.id};
    int rank = (int)call.at[sending ? row->peer : row->source];
    struct page_op op = {.peer = world_rank(comm, rank),
                         .tag = (int)call.at[sending ? row->tag : row->source_tag],
                         .comm = (uint16_t)comm,
                         .call = (uint8_t)call.id};
    if (op.peer != NOBODY)
        op.kind = !sending ? OP_RECEIVE : row->sends == OP_SEND ? classify_send(call) : row->sends;
    if (has_shortcut(call.id))
        route_remember(op, rank);
    return op;
}

/* Runs and records a blocking send, receive or probe. */
INLINE int track_message(struct call call)
{
    const struct call_row *row = &call_rows[call.id];
    struct page_call *slot =
        enter(call, row->flag ? POLLING : INSIDE, (row->peer != 0) + (row->source != 0), 0);
    unsigned comm = comm_find(call.at[row->comm]);
    struct page_op receive = {0};
    int own_status[MAX_STATUS_INTS];
    if (row->peer) {
        struct page_op send = slot->ops[0] = describe(call, comm, true);
        if (send.peer >= 0)
            count_message(send, true);
    }
    if (row->source)
        receive = slot->ops[row->peer != 0] = describe(call, comm, false);
    bool counts = receive.kind == OP_RECEIVE && !row->peeks;
    if (counts && is_wildcard(receive) && call.at[row->status] == abi.no_status)
        call.at[row->status] = (word)own_status;
    int result = call_real(call);
    bool found = !row->flag || result || *(int *)pointer(call.at[row->flag]);
    if (counts && found && !result)
        count_receive(receive, pointer(call.at[row->status]));
    return leave(slot, found, result);
}

/* Counts a posted send, or an open wildcard receive. */
INLINE void note_posted(struct page_op op)
{
    if (op.kind != OP_RECEIVE && op.peer >= 0)
        count_message(op, true);
    else if (is_wildcard(op))
        __atomic_add_fetch(&open_wildcards, 1, __ATOMIC_RELAXED);
}

/* Runs and records a call that creates a request. */
INLINE int track_post(struct call call)
{
    const struct call_row *row = &call_rows[call.id];
    struct page_call *slot = enter(call, INSIDE, 0, 0);
    struct page_op op = describe(call, comm_find(call.at[row->comm]), row->peer != 0);
    if (!row->persistent)
        note_posted(op);
    int result = call_real(call);
    if (!result && op.peer != NOBODY)
        request_record(handle_at(call.at[row->request], 0), op, row->persistent);
    return leave(slot, true, result);
}

/* False if the handle was null or inactive. */
INLINE bool request_complete(word handle, const int *status)
{
    if (handle == abi.no_request)
        return false;
    struct page_request *entry =
        (handle & abi.done_mask) == abi.done ? NULL : page_request(page, handle, handle);
    if (!entry)
        return true;
    struct page_request was = *entry;
    entry->active = false;
    entry->handle = was.persistent ? handle : 0;
    if (!was.active || was.op.kind != OP_RECEIVE)
        return was.active;
    was.op.comm %= PAGE_COMMS;
    if (is_wildcard(was.op))
        __atomic_sub_fetch(&open_wildcards, 1, __ATOMIC_RELAXED);
    if (UNLIKELY(was.generation != comms[was.op.comm].generation))
        mark_inexact();
    else
        count_receive(was.op, status);
    return true;
}

/* Counts the requests that a wait or a test has completed. False if there were none. */
INLINE bool requests_complete(struct call call, const uint64_t *handles, int count)
{
    const struct call_row *row = &call_rows[call.id];
    const int *statuses =
        call.at[row->status] == abi.no_status ? NULL : pointer(call.at[row->status]);
    const int *indexes = row->index ? pointer(call.at[row->index]) : NULL;
    int done = row->done ? *(int *)pointer(call.at[row->done]) : row->index ? 1 : count;
    bool any = false;
    for (int i = 0; i < done; i++) {
        int index = indexes ? indexes[i] : i;
        if (index >= 0 && index < count)
            any |= request_complete(handles[index],
                                    statuses ? statuses + (size_t)i * abi.status_ints : NULL);
    }
    return any;
}

/* The MPI overwrites the handles of what completes, so they are copied first: onto the page, where
 * the daemon sees what is waited for. */
INLINE int track_wait(struct call call)
{
    const struct call_row *row = &call_rows[call.id];
    int count = !row->count ? 1 : (int)call.at[row->count] > 0 ? (int)call.at[row->count] : 0;
    count = call.at[row->request] ? count : 0;
    struct page_call *slot = enter(call, row->flag ? POLLING : INSIDE, 0, (unsigned)count);
    int statuses_needed = !open_wildcards || call.at[row->status] != abi.no_status ? 0
                          : row->index && !row->done                               ? 1
                                                                                   : count;
    int few_statuses[8 * MAX_STATUS_INTS], *many_statuses = NULL;
    uint64_t *handles = thread.handles, *many_handles = NULL;
    if (UNLIKELY(count > PAGE_HANDLES || (threaded && handles == page->handles[PAGE_THREADS - 1])))
        handles = many_handles = malloc(((size_t)count + 1) * sizeof *handles);
    if (UNLIKELY(statuses_needed > 8))
        many_statuses = malloc((size_t)statuses_needed * MAX_STATUS_INTS * sizeof(int));
    if (statuses_needed && (statuses_needed <= 8 || many_statuses))
        call.at[row->status] = (word)(many_statuses ? many_statuses : few_statuses);
    for (int i = 0; handles && i < count; i++)
        handles[i] = handle_at(call.at[row->request], (size_t)i);
    for (int i = 0; UNLIKELY(many_handles) && i < count && i < PAGE_HANDLES; i++)
        thread.handles[i] = many_handles[i];

    int result = call_real(call);
    bool any = !result && handles && (!row->flag || *(int *)pointer(call.at[row->flag])) &&
               requests_complete(call, handles, count);
    if (UNLIKELY(!handles))
        mark_inexact();
    if (UNLIKELY(many_handles || many_statuses)) {
        free(many_handles);
        free(many_statuses);
    }
    return leave(slot, any || !row->flag, result);
}
