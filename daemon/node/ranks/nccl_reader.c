#include "node/ranks/nccl_reader.h"

#include <unistd.h>

#include "node/ranks/page_reader.h"

#define MIN_CALLS 8               /* of each communicator, however long ago it was used */
#define MIN_RANK_CALLS 32         /* further calls of a rank, in the largest world */
#define MAX_RANK_CALLS 2048       /* and in a small one */
#define MAX_WORLD_CALLS (1 << 17) /* shared among the ranks, to bound the hub's work */
#define MAX_NODE_CALLS (1 << 16)
#define CHUNK 64 /* calls in one read */

/* The part of a struct nccl_page before its histories. */
#define COMMS_END offsetof(struct nccl_page, history)

/* What one rank's communicators share while they are read. */
struct reader {
    int page;
    bool kernels;
    uint32_t latest, window; /* recent calls are those within `window` of the `latest` order */
    uint32_t budget;         /* of calls beyond MIN_CALLS */
};

static bool read_at(int page, void *into, size_t size, size_t offset)
{
    return pread(page, into, size, (off_t)(NCCL_PAGE_OFFSET + offset)) == (ssize_t)size;
}

static size_t call_offset(uint32_t index, uint32_t number)
{
    return COMMS_END +
           ((size_t)index * NCCL_HISTORY + number % NCCL_HISTORY) * sizeof(struct nccl_call);
}

static struct queued_call convert(const struct nccl_comm *comm, const struct nccl_call *call,
                                  bool kernels)
{
    bool is_message = call->function == NCCL_SEND || call->function == NCCL_RECV;
    bool has_peer = call->launched == call->number && !(comm->doubts & NCCL_DOUBT_PEERS);
    int32_t peer = !is_message ? call->root : has_peer ? call->peer : ANYONE;
    uint8_t size = nccl_types[call->type < NCCL_TYPES ? call->type : 0].bytes;
    return (struct queued_call){
        .bytes = call->count * size,
        .order = call->order,
        .number = is_message ? call->message : call->seq,
        .peer = peer >= 0 && peer < comm->size ? peer : ANYONE,
        .call = call->function < NCCL_FUNCTIONS ? call->function : NCCL_OTHER,
        .state = nccl_call_state(comm, call, kernels && !(comm->doubts & NCCL_DOUBT_SHIFTED)),
        .starts_group = call->group == call->number};
}

/* Appends the communicator's recent calls, oldest first. */
static void add_calls(struct world *world, struct reader *reader, uint32_t index,
                      const struct nccl_comm *comm, struct call_queue *queue)
{
    static struct nccl_call history[NCCL_HISTORY];
    uint32_t count = 0;
    bool launched = false;
    for (; count < NCCL_HISTORY && count != comm->called; count++) {
        uint32_t number = comm->called - count, first = number / CHUNK * CHUNK;
        const struct nccl_call *call = &history[number % NCCL_HISTORY];
        if ((!count || number % CHUNK == CHUNK - 1) &&
            !read_at(reader->page, &history[first % NCCL_HISTORY], CHUNK * sizeof *history,
                     call_offset(index, first)))
            break;
        if (call->number != number ||
            (count >= MIN_CALLS &&
             (!reader->budget || reader->latest - call->order > reader->window)))
            break;
        reader->budget -= count >= MIN_CALLS;
        /* A call that was not seen to launch may have been simulated, or refused. */
        launched |= call->launched == number;
        if (!launched && call->function != NCCL_BROADCAST &&
            nccl_call_state(comm, call, false) == NCCL_STATE_UNSEEN)
            queue->flags |= QUEUE_UNUSABLE;
    }
    queue->calls = (uint16_t)count;
    queue->flags |= count == comm->called ? QUEUE_WHOLE : 0;
    while (count--) {
        const struct nccl_call *call = &history[(comm->called - count) % NCCL_HISTORY];
        *array_push(&world->calls) = convert(comm, call, reader->kernels);
    }
}

static uint8_t flags_of(const struct nccl_comm *comms, uint32_t count, const struct nccl_comm *comm)
{
    const uint8_t harmless = NCCL_DOUBT_SHIFTED | NCCL_DOUBT_PEERS;
    bool unusable =
        comm->doubts & ~(harmless | NCCL_DOUBT_ORDER) || comm->rank < 0 || comm->rank >= comm->size;
    /* A process that drives several GPUs is several members. */
    for (const struct nccl_comm *other = comms; other < comms + count; other++)
        unusable |= other != comm && other->id == comm->id;
    return (comm->closed ? QUEUE_CLOSED : 0) | (unusable ? QUEUE_UNUSABLE : 0) |
           (comm->doubts & NCCL_DOUBT_ORDER ? QUEUE_INEXACT : 0);
}

static void add_queues(struct world *world, struct rank_state *rank, int page, int32_t size)
{
    static struct nccl_comm comms[NCCL_COMMS];
    uint32_t count = 0;
    uint8_t kernels = 0;
    if (!read_at(page, &count, sizeof count, offsetof(struct nccl_page, comm_count)) ||
        !read_at(page, &kernels, sizeof kernels, offsetof(struct nccl_page, kernels)) ||
        count > NCCL_COMMS ||
        !read_at(page, comms, count * sizeof *comms, offsetof(struct nccl_page, comms)))
        return;
    uint32_t window =
        (uint32_t)min64(max64(MAX_WORLD_CALLS / size, MIN_RANK_CALLS), MAX_RANK_CALLS);
    struct reader reader = {page, kernels, .window = window, .budget = window};
    bool with_calls = !rank_is_moving(rank) && world->calls.count < MAX_NODE_CALLS;
    for (uint32_t i = 0; with_calls && i < count; i++) {
        struct nccl_call last;
        if (comms[i].called && read_at(page, &last, sizeof last, call_offset(i, comms[i].called)) &&
            (!reader.latest || nccl_reached(last.order, reader.latest)))
            reader.latest = last.order;
    }
    for (uint32_t i = 0; i < count; i++) {
        const struct nccl_comm *comm = &comms[i];
        struct call_queue queue = {comm->id,
                                   comm->rank,
                                   (uint32_t)comm->size,
                                   comm->collectives,
                                   .flags = flags_of(comms, count, comm),
                                   .first_call = (uint32_t)world->calls.count};
        if (with_calls)
            add_calls(world, &reader, i, comm, &queue);
        *array_push(&world->queues) = queue;
        rank->queues++;
    }
    /* The communicators of a restarted run have new ids, so it differs even if it stops at the same
     * call. */
    rank->progress += count ? comms[0].id : 0;
}

static bool read_head(int page, struct page_head *head)
{
    return pread(page, head, sizeof *head, 0) == sizeof *head && head_is_valid(head);
}

void nccl_append_rank(struct world *world, int page, struct rank_state known)
{
    struct page_head head;
    struct rank_state *rank = world_add(world, known);
    if (!read_head(page, &head) || head.rank != known.rank) {
        rank->flags = RANK_UNTRACKED | RANK_INEXACT;
        return;
    }
    world->size = max64(world->size, head.size);
    /* A live process may open another communicator, or go on with another library. */
    rank->phase = rank->state == PROCESS_GONE && head.phase == PHASE_DONE ? PHASE_DONE : PHASE_RUN;
    rank->flags |= head.inexact ? RANK_INEXACT : 0;
    add_queues(world, rank, page, head.size);
    if (read_head(page, &head) && head_totals(&head).progress == known.progress)
        return;
    /* It has moved since the poll, and the copy may be torn. */
    rank->still = 0;
    for (size_t i = rank->first_queue; i < world->queues.count; i++) {
        world->queues.at[i].calls = 0;
        world->queues.at[i].flags &= (uint8_t)~QUEUE_WHOLE;
    }
}
