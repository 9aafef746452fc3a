/* Shortcuts for the usual point-to-point calls: one thread, one peer that has had a message before,
 * one tag, and the datatype of the last send. They record what messages.h would, in fewer
 * instructions, because they call nothing but the MPI's own function. */
#pragma once

#include "messages.h"

/* MPI_Wait, unless a wildcard receive may need its status. */
INLINE bool shortcut_wait(struct call call, int *result)
{
    word request = call.at[call_rows[call.id].request];
    if (UNLIKELY(!request || open_wildcards || threaded))
        return false;
    word handle = handle_at(request, 0);
    struct page_request *entry = NULL;
    if (handle != abi.no_request && (handle & abi.done_mask) != abi.done) {
        entry = page_request_home(page, handle);
        if (UNLIKELY(entry->handle != handle || entry->persistent))
            return false;
        if (entry->op.kind == OP_RECEIVE && UNLIKELY(!entry->counter))
            return false;
    }
    thread.handles[0] = handle;
    struct page_call *slot = enter(call, INSIDE, 0, 1);
    *result = call_real(call);
    if (entry && !UNLIKELY(*result)) {
        uint32_t counter = entry->counter;
        entry->handle = 0;
        entry->active = false;
        if (entry->op.kind == OP_RECEIVE &&
            !UNLIKELY(counter * sizeof counter >= sizeof page->peers))
            ((uint32_t *)page->peers)[counter]++;
    }
    leave(slot, true, *result);
    return true;
}

/* A send or a receive, blocking or not. */
INLINE bool shortcut_message(struct call call, int *result)
{
    const struct call_row *row = &call_rows[call.id];
    bool sending = row->peer != 0;
    int rank = (int)call.at[sending ? row->peer : row->source];
    int tag = (int)call.at[sending ? row->tag : row->source_tag];
    const struct route *route = route_entry(call.at[row->comm], rank);
    if (UNLIKELY(route->key != ~(call.at[row->comm] & abi.handle_mask) || route->rank != rank ||
                 tag < 0))
        return false;
    enum op_kind kind = sending ? row->sends : OP_RECEIVE;
    if (kind == OP_SEND) {
        uint64_t count = (uint64_t)count_at(call, row->count);
        uint64_t bytes = count * (unsigned)thread.last_size;
        if (UNLIKELY((call.at[row->type] & abi.handle_mask) != thread.last_type ||
                     (count | bytes) >= LARGE_SEND))
            return false;
        kind = bytes < SMALL_SEND ? OP_SMALL_SEND : OP_SEND;
    }
    unsigned bucket = page_bucket(route->comm_id, tag);
    if (sending)
        route->counters->sent[bucket]++;

    if (row->shape == SHAPE_MESSAGE) {
        uint32_t *got = &route->counters->got[bucket];
        thread.slot->ops[0] =
            (struct page_op){route->peer, tag, 0, route->comm, (uint8_t)kind, (uint8_t)call.id};
        struct page_call *slot = enter(call, INSIDE, 1, 0);
        *result = call_real(call);
        if (!sending && !UNLIKELY(*result))
            ++*got;
        leave(slot, true, *result);
        return true;
    }

    enter(call, INSIDE, 0, 0);
    *result = call_real(call);
    if (!UNLIKELY(*result)) {
        struct page_op op = {route->peer, tag, 0, route->comm, (uint8_t)kind, (uint8_t)call.id};
        struct page_request *entry = request_record(handle_at(call.at[row->request], 0), op, false);
        if (entry && !sending)
            entry->counter = (uint32_t)(&route->counters->got[page_bucket(route->comm_id, tag)] -
                                        (uint32_t *)page->peers);
    }
    leave(thread.slot, true, *result);
    return true;
}

/* Runs and records the call, and sets `result`. False, with nothing done, if it is not usual. */
INLINE bool shortcut(struct call call, int *result)
{
    if (UNLIKELY(!thread.slot || thread.inside))
        return false;
    return call.id == CALL_Wait ? shortcut_wait(call, result) : shortcut_message(call, result);
}
