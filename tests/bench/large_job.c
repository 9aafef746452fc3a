#include "large_job.h"

#include "base/alloc.h"
#include "base/text.h"

#define SIDE 80 /* of the grid, in its first two dimensions */

static int32_t size_of(const struct large_job *job)
{
    return job->nodes * job->per_node;
}

int32_t large_job_odd_rank(const struct large_job *job)
{
    return size_of(job) / 2 + 3;
}

/* Ids are hashes, as the trackers' are. */
static uint64_t comm_id(int32_t family, int32_t index)
{
    return text_hash(TEXT_HASH_START, (int32_t[]){family, index}, 2 * sizeof(int32_t)) << 2;
}

static void add_comm(struct world *share, struct rank_state *rank, uint64_t id, int32_t size,
                     uint32_t last_seq)
{
    struct page_comm comm = {id, (uint32_t)size, last_seq};
    for (int i = 0; i < PAGE_HISTORY; i++)
        comm.history[i] = (struct page_collective){ANYONE, 8, CALL_Allreduce, 3};
    *array_push(&share->comms) = comm;
    rank->comms++;
}

static void add_wait(struct world *share, struct rank_state *rank, struct page_op op)
{
    *array_push(&share->ops) = op;
    rank->waits = ++rank->ops;
}

static uint32_t grid_distance(int32_t a, int32_t b)
{
    return (uint32_t)(abs(a % SIDE - b % SIDE) + abs(a / SIDE % SIDE - b / SIDE % SIDE) +
                      abs(a / SIDE / SIDE - b / SIDE / SIDE));
}

/* In a halo that has stopped, each rank is one exchange ahead of its neighbour that is nearer to
 * the odd rank. The receives that it waits for are also listed as posted. */
static void add_neighbours(const struct large_job *job, struct world *share,
                           struct rank_state *rank)
{
    static const int32_t steps[] = {-SIDE * SIDE, -SIDE, -1, 1, SIDE, SIDE * SIDE};
    uint32_t ahead =
        job->shape == JOB_HALO ? grid_distance(rank->rank, large_job_odd_rank(job)) : 0;
    uint32_t sent = job->iteration + ahead, got = sent - (ahead > 0);
    rank->progress += 13 * (uint64_t)ahead;
    for (size_t i = 0; i < COUNT(steps); i++) {
        int32_t peer = rank->rank + steps[i];
        if (peer < 0 || peer >= size_of(job) || grid_distance(peer, rank->rank) != 1)
            continue;
        *array_push(&share->peers) = (struct page_peer){peer + 1, {sent}, {got}};
        rank->peers++;
        if (!ahead)
            continue;
        rank->call = CALL_Waitall;
        add_wait(share, rank, (struct page_op){peer, 0, 0, 1, OP_RECEIVE, CALL_Irecv});
        add_wait(share, rank, (struct page_op){peer, 0, 0, 1, OP_SEND, CALL_Isend});
    }
    for (unsigned i = 0; i < rank->waits; i += 2, rank->ops++) {
        struct page_op posted = share->ops.at[rank->first_op + i];
        *array_push(&share->ops) = posted;
    }
}

static void add_mpi_rank(const struct large_job *job, struct world *share, struct rank_state *rank)
{
    int32_t size = size_of(job), row = rank->rank / SIDE, column = rank->rank % SIDE;
    bool odd = rank->rank == large_job_odd_rank(job), enters = odd == (job->shape == JOB_HALO);
    add_comm(share, rank, comm_id(0, 0), size, job->iteration + enters);
    add_comm(share, rank, comm_id(1, 0), size, 1);
    add_comm(share, rank, comm_id(2, row), (int32_t)min64(SIDE, size - row * SIDE), job->iteration);
    add_comm(share, rank, comm_id(3, column), (size - column - 1) / SIDE + 1, job->iteration);
    add_neighbours(job, share, rank);
    if (enters) {
        rank->call = CALL_Allreduce;
        add_wait(share, rank,
                 (struct page_op){ANYONE, 1, job->iteration + 1, 0, OP_COLLECTIVE, rank->call});
    } else if (job->shape == JOB_SKIPPED) {
        rank->call = CALL_Recv;
        add_wait(share, rank, (struct page_op){rank->rank + 1, 0, 0, 1, OP_RECEIVE, rank->call});
    }
    rank->flags = rank->waits ? RANK_INSIDE : 0;
}

/* With `messages`, the calls are sends and receives in turn, in a communicator of two. */
static void add_queue(struct world *share, struct rank_state *rank, struct call_queue queue,
                      uint32_t last, bool messages)
{
    queue.first_call = (uint32_t)share->calls.count;
    queue.collectives = messages ? 0 : last;
    for (uint32_t number = last - queue.calls + 1; number <= last; number++) {
        struct queued_call call = {(uint64_t)MB << number % 5,
                                   4 * number + rank->queues,
                                   number,
                                   ANYONE,
                                   NCCL_ALL_REDUCE,
                                   NCCL_STATE_LAUNCHED,
                                   true};
        if (messages) {
            call.number = number / 2;
            call.peer = !queue.rank;
            call.call = (int32_t)(number % 2) == queue.rank ? NCCL_SEND : NCCL_RECV;
        }
        *array_push(&share->calls) = call;
    }
    *array_push(&share->queues) = queue;
    rank->queues++;
}

/* The reader takes 8 calls of each communicator, and 32 more. */
static void add_nccl_rank(const struct large_job *job, struct world *share, struct rank_state *rank)
{
    int32_t node = rank->rank / job->per_node, place = rank->rank % job->per_node;
    uint32_t last = 100 + job->iteration;
    bool odd = rank->rank == large_job_odd_rank(job);
    add_queue(share, rank,
              (struct call_queue){comm_id(0, 0), rank->rank, (uint32_t)size_of(job), .calls = 8},
              last - (odd && job->shape == JOB_SERIAL), false);
    if (odd && job->shape != JOB_SERIAL)
        share->calls.at[share->calls.count - 1].call = NCCL_ALL_GATHER;
    add_queue(share, rank,
              (struct call_queue){comm_id(1, node), place, (uint32_t)job->per_node, .calls = 24},
              last, false);
    add_queue(share, rank,
              (struct call_queue){comm_id(2, place), node, (uint32_t)job->nodes, .calls = 24}, last,
              false);
    add_queue(
        share, rank,
        (struct call_queue){comm_id(3, node / 2 * job->per_node + place), node % 2, 2, .calls = 8},
        last | 1, true);
}

void large_job_share(const struct large_job *job, int32_t node, struct world *share)
{
    share->kind = job->kind;
    share->size = size_of(job);
    for (int32_t i = 0; i < job->per_node; i++) {
        struct rank_state *rank = xalloc(world_add(
            share, (struct rank_state){14 * (uint64_t)job->iteration, node * job->per_node + i,
                                       job->still, job->still / 2, .phase = PHASE_RUN}));
        (job->kind == PAGE_NCCL ? add_nccl_rank : add_mpi_rank)(job, share, rank);
    }
}
