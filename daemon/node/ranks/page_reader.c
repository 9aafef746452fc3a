#include "node/ranks/page_reader.h"

#define NOT_LISTED UINT16_MAX

bool head_is_valid(const struct page_head *head)
{
    return head->magic == PAGE_MAGIC && head->version == PAGE_VERSION && head->rank >= 0 &&
           head->rank < head->size && head->phase <= PHASE_ABORT;
}

struct head_totals head_totals(const struct page_head *head)
{
    struct head_totals totals = {.call = head->calls};
    for (const struct page_call *call = head->calls; call < head->calls + PAGE_THREADS; call++) {
        totals.progress += call->progress;
        totals.polls += call->polls;
        if (totals.call->state != INSIDE &&
            (call->state == INSIDE || (call->state == POLLING && totals.call->state != POLLING)))
            totals.call = call;
    }
    return totals;
}

static void add_op(struct world *world, struct rank_state *rank, const uint16_t *listed,
                   struct page_op op)
{
    op.comm = op.comm < PAGE_COMMS ? listed[op.comm] : NOT_LISTED;
    if (op.comm == NOT_LISTED || op.kind >= OP_KINDS || op.peer < ANYONE || op.peer >= world->size)
        op = (struct page_op){.call = op.call};
    *array_push(&world->ops) = op;
    rank->ops++;
}

static void add_waits(struct world *world, struct rank_state *rank, struct page *page,
                      const struct page_call *call, const uint16_t *listed)
{
    const uint64_t *handles = page->handles[call - page->head.calls];
    for (unsigned i = 0; i < call->op_count && i < COUNT(call->ops); i++)
        add_op(world, rank, listed, call->ops[i]);
    for (unsigned i = 0; i < call->handle_count && i < PAGE_HANDLES; i++) {
        const struct page_request *request =
            handles[i] ? page_request(page, handles[i], handles[i]) : NULL;
        if (handles[i] != page->no_request && (handles[i] & page->done_mask) != page->done &&
            (!request || request->active))
            add_op(world, rank, listed, request ? request->op : (struct page_op){0});
    }
    if (call->handle_count > PAGE_HANDLES)
        add_op(world, rank, listed, (struct page_op){0});
    rank->waits = rank->ops;
}

static int compare_peers(const void *a, const void *b)
{
    int32_t first = ((const struct page_peer *)a)->key, second = ((const struct page_peer *)b)->key;
    return (first > second) - (first < second);
}

static void add_counts(struct world *world, struct rank_state *rank, const struct page *page,
                       const uint16_t *listed)
{
    for (const struct page_request *request = page->requests;
         request < page->requests + PAGE_REQUESTS; request++)
        if (request->handle && request->active && request->op.kind == OP_RECEIVE)
            add_op(world, rank, listed, request->op);
    for (const struct page_peer *peer = page->peers; peer < page->peers + PAGE_PEERS; peer++) {
        if (peer->key > 0) {
            *array_push(&world->peers) = *peer;
            rank->peers++;
        } else if (peer->key) {
            rank->flags |= RANK_INEXACT;
        }
    }
    if (rank->peers)
        qsort(world->peers.at + rank->first_peer, rank->peers, sizeof *page->peers, compare_peers);
}

void page_append_rank(struct world *world, struct page *page, struct rank_state known)
{
    uint16_t listed[PAGE_COMMS];
    struct head_totals totals = head_totals(&page->head);
    bool valid = head_is_valid(&page->head) && page->head.rank == known.rank;
    struct rank_state *rank = world_add(world, known);
    if (!valid) {
        rank->flags = RANK_UNTRACKED | RANK_INEXACT;
        return;
    }
    world->size = max64(world->size, page->head.size);
    rank->still = totals.progress == known.progress ? known.still : 0;
    rank->progress = totals.progress;
    rank->call = totals.call->call;
    rank->phase = page->head.phase;
    rank->flags |=
        (page->head.inexact ? RANK_INEXACT : 0) | (totals.call->state == INSIDE ? RANK_INSIDE : 0);
    if (totals.call->state != POLLING)
        rank->flags &= (uint8_t)~RANK_POLLING;

    /* A rank that died inside a collective has not completed it. */
    const struct page_op *last = totals.call->ops;
    if (rank_is_dead(rank) && rank->flags & RANK_INSIDE && totals.call->op_count &&
        last->kind == OP_COLLECTIVE && last->comm < PAGE_COMMS)
        page->comms[last->comm].last_seq--;
    for (unsigned i = 0; i < PAGE_COMMS; i++) {
        listed[i] = page->comms[i].id ? rank->comms++ : NOT_LISTED;
        if (page->comms[i].id)
            *array_push(&world->comms) = page->comms[i];
    }
    add_waits(world, rank, page, totals.call, listed);
    if (!rank_is_moving(rank))
        add_counts(world, rank, page, listed);
}
