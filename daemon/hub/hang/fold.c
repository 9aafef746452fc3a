#include "hub/hang/fold.h"

#include "base/map.h"
#include "proto/library.h"

#define MAX_CALLS (3 << 18) /* in the world; each takes about 70 bytes in the replay */
#define MIN_QUEUE_CALLS 2
#define MAX_IDLE_PEER_BYTES ((size_t)16 * MB) /* beyond this, only counts that an op depends on */
#define MAX_LIST_BYTES ((size_t)96 * MB)      /* beyond this, ranks prove nothing */
#define MAX_COMMUNICATORS (1 << 18)           /* further ones count as unsettled */
#define CACHE_SIZE (1 << 16)
#define RANK_BITS (1 << 22)

/* What the members of a communicator have in common. */
struct agreement {
    uint64_t id, state; /* a digest of the first member's state */
    uint32_t size, members;
    size_t calls;
    bool unsettled; /* the members differ, or one waits on it */
    UT_hash_handle hh;
};

/* By the hash of a list: where an equal one may begin in the world's array. */
struct list_cache {
    uint32_t first[CACHE_SIZE];
};

struct fold {
    struct agreement *agreements;
    size_t max_calls, max_list_bytes;
    size_t unknown_queues; /* that have no agreement */
    uint16_t most_calls;   /* of a queue; 0 until the first share is added */
    uint8_t
        has_message[RANK_BITS / 8]; /* by rank: it has a send or a receive; may be a false yes */
    struct list_cache comms, ops, peers;
};

struct fold *fold_new(void)
{
    struct fold *fold = xcalloc(1, sizeof *fold);
    fold_divide_limits(fold, 1);
    return fold;
}

void fold_divide_limits(struct fold *fold, size_t parts)
{
    fold->max_calls = MAX_CALLS / parts;
    fold->max_list_bytes = MAX_LIST_BYTES / parts;
}

static struct agreement *find(const struct fold *fold, uint64_t id)
{
    struct agreement *agreement;
    HASH_FIND(hh, fold->agreements, &id, sizeof id, agreement);
    return agreement;
}

/* NULL if the table is full. */
static struct agreement *add_member(struct fold *fold, uint64_t id, uint32_t size, uint64_t state)
{
    struct agreement *agreement = find(fold, id);
    if (!agreement && HASH_COUNT(fold->agreements) >= MAX_COMMUNICATORS)
        return NULL;
    if (!agreement) {
        agreement = xcalloc(1, sizeof *agreement);
        *agreement = (struct agreement){id, state, size};
        HASH_ADD(hh, fold->agreements, id, sizeof id, agreement);
    }
    agreement->members++;
    agreement->unsettled |= agreement->state != state || agreement->size != size;
    return agreement;
}

static bool is_settled(const struct agreement *agreement)
{
    return agreement && !agreement->unsettled && agreement->members == agreement->size;
}

static bool is_referenced(const struct world *share, const struct rank_state *rank, unsigned comm)
{
    for (size_t i = rank->first_op; i < rank->first_op + rank->ops; i++)
        if (share->ops.at[i].comm == comm && share->ops.at[i].kind != OP_OPAQUE)
            return true;
    return false;
}

static bool has_message(const struct fold *fold, uint32_t rank)
{
    return fold->has_message[rank % RANK_BITS / 8] >> rank % 8 & 1;
}

static void survey_comms(struct fold *fold, const struct world *share,
                         const struct rank_state *rank)
{
    for (unsigned i = 0; i < rank->comms; i++) {
        const struct page_comm *comm = &share->comms.at[rank->first_comm + i];
        struct agreement *agreement =
            comm->size == 1 ? NULL : add_member(fold, comm->id, comm->size, comm->last_seq);
        if (agreement)
            agreement->unsettled |= is_referenced(share, rank, i);
    }
    uint32_t number = (uint32_t)rank->rank;
    for (size_t i = rank->first_op; i < rank->first_op + rank->ops; i++)
        if (share->ops.at[i].kind != OP_COLLECTIVE)
            fold->has_message[number % RANK_BITS / 8] |= (uint8_t)(1 << number % 8);
}

/* A queue can be settled only if it has nothing but collectives that are not seen waiting. */
static void survey_queue(struct fold *fold, const struct world *share,
                         const struct call_queue *queue)
{
    uint64_t state = queue->collectives;
    bool unsettled = queue->flags & ~QUEUE_WHOLE;
    for (size_t i = queue->first_call; i < queue->first_call + queue->calls; i++) {
        const struct queued_call *call = &share->calls.at[i];
        uint64_t fields[] = {call->bytes, (uint64_t)call->number << 32 | (uint32_t)call->peer,
                             call->call};
        state = words_hash(state, fields, sizeof fields);
        unsettled |= world_call(share, call->call)->shape != SHAPE_COLLECTIVE ||
                     (call->state != NCCL_STATE_LAUNCHED && call->state != NCCL_STATE_DONE);
    }
    struct agreement *agreement = add_member(fold, queue->id, queue->size, state);
    fold->unknown_queues += !agreement;
    if (!agreement)
        return;
    agreement->unsettled |= unsettled;
    agreement->calls += queue->calls;
}

void fold_survey(struct fold *fold, const struct world *share)
{
    array_each (rank, &share->ranks)
        survey_comms(fold, share, rank);
    array_each (queue, &share->queues)
        survey_queue(fold, share, queue);
}

static uint16_t most_calls(const struct fold *fold)
{
    size_t queues = fold->unknown_queues, calls = queues * NCCL_HISTORY;
    for (const struct agreement *each = fold->agreements; each; each = each->hh.next) {
        queues += is_settled(each) ? 0 : each->members;
        calls += is_settled(each) ? 0 : each->calls;
    }
    return calls <= fold->max_calls || !queues
               ? UINT16_MAX
               : (uint16_t)min64(max64((int64_t)(fold->max_calls / queues), MIN_QUEUE_CALLS),
                                 UINT16_MAX);
}

static void add_queues(const struct fold *fold, struct world *world, struct rank_state *rank,
                       const struct world *share, const struct rank_state *from)
{
    for (size_t i = from->first_queue; i < from->first_queue + from->queues; i++) {
        struct call_queue queue = share->queues.at[i];
        size_t end = queue.first_call + queue.calls;
        if (is_settled(find(fold, queue.id)))
            continue;
        if (queue.calls > fold->most_calls) {
            queue.calls = fold->most_calls;
            queue.flags &= (uint8_t)~QUEUE_WHOLE;
        }
        queue.first_call = (uint32_t)world->calls.count;
        for (size_t call = end - queue.calls; call < end; call++)
            *array_push(&world->calls) = share->calls.at[call];
        *array_push(&world->queues) = queue;
        rank->queues++;
    }
}

/* The items from `first` on are one list. If the array has an equal list before it, this one is
 * removed. Returns where the list begins. */
static uint32_t share_list(struct list_cache *cache, const void *items, size_t *count,
                           size_t item_size, uint32_t first)
{
    size_t length = *count - first;
    if (!length)
        return first;
    const char *list = (const char *)items + first * item_size;
    uint32_t *known = &cache->first[words_hash(0, list, length * item_size) % CACHE_SIZE];
    if (*known + length <= first &&
        memcmp((const char *)items + *known * item_size, list, length * item_size) == 0)
        *count = first;
    else
        *known = first;
    return *known;
}

#define SHARE_LIST(list, first)                                                                    \
    share_list(&fold->list, world->list.at, &world->list.count, sizeof *world->list.at, first)

static bool can_be_relative(const struct world *share, const struct rank_state *rank)
{
    bool fits = rank->rank < RELATIVE_BIAS;
    for (size_t i = rank->first_op; i < rank->first_op + rank->ops; i++)
        fits &= share->ops.at[i].peer >= ANYONE && share->ops.at[i].peer < RELATIVE_BIAS;
    for (size_t i = rank->first_peer; i < rank->first_peer + rank->peers; i++)
        fits &= share->peers.at[i].key > 0;
    return fits;
}

static void add_comms_and_ops(struct fold *fold, struct world *world, struct rank_state *rank,
                              const struct world *share, const struct rank_state *from,
                              uint16_t ops)
{
    uint16_t listed[PAGE_COMMS];
    for (unsigned i = 0; i < from->comms; i++) {
        const struct page_comm *comm = &share->comms.at[from->first_comm + i];
        const struct agreement *agreement = find(fold, comm->id);
        bool needed =
            comm->size == 1 ? agreement || is_referenced(share, from, i) : !is_settled(agreement);
        if (i < PAGE_COMMS)
            listed[i] = rank->comms;
        if (!needed || i >= PAGE_COMMS)
            continue;
        *array_push(&world->comms) = *comm;
        rank->comms++;
    }
    for (; rank->ops < ops; rank->ops++) {
        struct page_op op = share->ops.at[from->first_op + rank->ops];
        if (op.comm >= from->comms || op.comm >= PAGE_COMMS)
            op.kind = OP_OPAQUE;
        op.comm = op.kind == OP_OPAQUE ? 0 : listed[op.comm];
        if (rank->relative && op.kind != OP_COLLECTIVE && op.peer != ANYONE)
            op.peer += RELATIVE_BIAS - rank->rank;
        *array_push(&world->ops) = op;
    }
    rank->first_comm = SHARE_LIST(comms, rank->first_comm);
    rank->first_op = SHARE_LIST(ops, rank->first_op);
}

static void add_peers(struct fold *fold, struct world *world, struct rank_state *rank,
                      const struct world *share, const struct rank_state *from)
{
    bool all = world->peers.count * sizeof *world->peers.at < MAX_IDLE_PEER_BYTES ||
               has_message(fold, (uint32_t)rank->rank);
    for (size_t i = from->first_peer; i < from->first_peer + from->peers; i++) {
        struct page_peer peer = share->peers.at[i];
        if (!all && !has_message(fold, (uint32_t)peer.key - 1))
            continue;
        peer.key -= rank->relative ? rank->rank : 0;
        *array_push(&world->peers) = peer;
        rank->peers++;
    }
    rank->first_peer = SHARE_LIST(peers, rank->first_peer);
}

static bool is_full(const struct fold *fold, const struct world *world)
{
    return world->ops.count * sizeof *world->ops.at + world->peers.count * sizeof *world->peers.at +
               world->comms.count * sizeof *world->comms.at >
           fold->max_list_bytes;
}

void fold_add(struct fold *fold, struct world *world, const struct world *share)
{
    if (!fold->most_calls)
        fold->most_calls = most_calls(fold);
    array_each (from, &share->ranks) {
        struct rank_state *rank = world_add(world, *from);
        bool full = is_full(fold, world);
        rank->relative = world->kind == PAGE_MPI && can_be_relative(share, from);
        rank->waits = full && from->waits ? 1 : from->waits;
        rank->flags |= full ? RANK_INEXACT : 0;
        add_comms_and_ops(fold, world, rank, share, from, full ? rank->waits : from->ops);
        if (!full)
            add_peers(fold, world, rank, share, from);
        add_queues(fold, world, rank, share, from);
    }
}

void fold_free(struct fold *fold)
{
    struct agreement *agreement = fold ? fold->agreements : NULL;
    if (fold)
        HASH_CLEAR(hh, fold->agreements);
    for (struct agreement *next; agreement; agreement = next) {
        next = agreement->hh.next;
        free(agreement);
    }
    free(fold);
}
