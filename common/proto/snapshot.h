/* A snapshot of a world: what each rank is in, and what it has sent and received.
 *
 * A node makes one of its own ranks, and the hub joins them. snapshot.c documents the wire format.
 */
#pragma once

#include "base/hostlist.h"
#include "ipc/calls.h"
#include "ipc/nccl_page.h"

/* The version of the format. The hub reports a node that has another, and uses none of its ranks.
 */
#define WORLD_FORMAT 2

/* A rank that has completed no call for this long is still; others are moving. */
#define STILL_AFTER (3 * SECOND)

/* What a process does, seen from outside. The numbers are sent. */
enum process_state {
    PROCESS_WORK,
    PROCESS_SLEEP,
    PROCESS_STOPPED,
    PROCESS_TRACED,
    PROCESS_BLOCKED,
    PROCESS_GONE,
    PROCESS_KINDS
};

/* The flags of a rank. */
enum {
    RANK_INSIDE = 1,        /* it is in a call of its library */
    RANK_POLLING = 2,       /* it does little but poll, and finds nothing */
    RANK_INEXACT = 4,       /* its counts or its other threads make it useless as proof */
    RANK_IO = 8,            /* it reads or writes */
    RANK_UNTRACKED = 16,    /* it has no page */
    RANK_NAMELESS = 32,     /* it is a script or mpirun's agent, and its number is no rank */
    RANK_TRAFFIC = 64,      /* its node's network carries data */
    RANK_UNDELIVERED = 128, /* the network has not delivered all that it has sent */
};

/* One call to a library that queues its calls for a GPU. */
struct queued_call {
    uint64_t bytes;  /* 0 if unknown */
    uint32_t order;  /* among the calls of its process */
    uint32_t number; /* a collective's sequence number; or N, for the Nth message with its peer */
    int32_t peer;    /* or a collective's root, as a rank of the communicator; or ANYONE */
    uint8_t call, state; /* enum nccl_function, enum nccl_state */
    bool starts_group;
};

/* The flags of a queue. */
enum {
    QUEUE_CLOSED = 1,   /* the rank has destroyed or aborted the communicator */
    QUEUE_WHOLE = 2,    /* the snapshot has all its calls, from the first */
    QUEUE_INEXACT = 4,  /* the communicator's calls show waits, but prove nothing */
    QUEUE_UNUSABLE = 8, /* they show nothing */
};

/* One rank's latest calls on one communicator, oldest first. */
struct call_queue {
    uint64_t id;
    int32_t rank;               /* in the communicator */
    uint32_t size, collectives; /* the sequence number of its latest collective */
    uint16_t calls;
    uint8_t flags;
    /* Not sent. The hub sets `independent` if the queue can move while its rank waits elsewhere. */
    bool independent;
    uint32_t first_call;
};

/* One rank in a snapshot. */
struct rank_state {
    uint64_t progress;
    int32_t rank;
    uint32_t still, state_for; /* milliseconds */
    uint8_t state, call, flags, phase;
    /* Its call waits for its first `waits` ops. The rest are its posted receives. */
    uint16_t waits, ops, comms, peers;
    uint16_t queues; /* of a library that queues calls; the hub derives the four above from them */
    /* The rest is not sent. */
    bool held; /* its GPU has not started a call that waits for no other */
    /* Its lists may be other ranks' too, and give peers by their distance from it. So read them
     * with op_peer and peer_number. */
    bool relative;
    /* An op's `comm` counts from first_comm. Peers are in rising order. */
    uint32_t first_op, first_comm, first_peer, first_queue, node;
};

/* The ranks of one MPI_COMM_WORLD, or of one run of an NCCL program, with their lists. Start it as
 * {0}. */
struct world {
    enum page_kind kind; /* its library; see library.h */
    int64_t size;
    struct {
        struct rank_state *at; /* in rising order, once finished */
        size_t count;
    } ranks;
    struct {
        struct page_op *at;
        size_t count;
    } ops;
    struct {
        struct page_comm *at;
        size_t count;
    } comms;
    struct {
        struct page_peer *at;
        size_t count;
    } peers;
    struct {
        struct call_queue *at;
        size_t count;
    } queues;
    struct {
        struct queued_call *at;
        size_t count;
    } calls;
    struct names nodes;
    struct names silent;   /* nodes that were asked, and did not answer */
    struct names unusable; /* nodes that answered with a snapshot that cannot be read */
    char *unusable_reason; /* for the first of them */
    char *blocked_on;      /* of a blocked rank: its file, or where it waits */
};

/* Appends a rank with nothing listed yet. */
struct rank_state *world_add(struct world *world, struct rank_state rank);

/* Appends a header and its ranks. Without `with_peers` they have no peers or queued calls, and
 * prove nothing. */
void world_pack(const struct world *world, bool with_peers, struct buf *out);

/* Appends packed ranks, as being on the last of `nodes`. Set `kind` first. False if it has stopped
 * at damage. */
bool world_unpack(struct world *world, const char *bytes, size_t length);

/* The memory that its ranks and their lists take. Their text can be a thousand times shorter. */
int64_t world_bytes(const struct world *world);

/* Packs and compresses, in base64. To keep within `limit` bytes it drops older queued calls, then
 * peers, and then cuts the text short. The caller frees the text. */
char *world_encode(const struct world *world, size_t limit);

/* Unpacks such a text. */
bool world_decode(struct world *world, const char *text);

/* Continues a digest with all that a proof depends on. It stays the same while no rank moves. */
uint64_t world_digest(const struct world *world, uint64_t digest);

/* Like text_hash, but eight bytes at a time. Its values depend on the machine's byte order. */
uint64_t words_hash(uint64_t hash, const void *bytes, size_t length);

/* Sorts the ranks. Two that have one number both become inexact. */
void world_finish(struct world *world);

/* A rank of a finished world by its number, or NULL. */
const struct rank_state *world_find(const struct world *world, int64_t rank);

/* Frees a world, and empties it. */
void world_free(struct world *world);

/* Is added to a relative op's distance to its peer, which is then never ANYONE. */
#define RELATIVE_BIAS (1 << 29)

/* The peer or root of one of the rank's ops, or ANYONE. */
static inline int32_t op_peer(const struct rank_state *rank, const struct page_op *op)
{
    bool relative = rank->relative && op->kind != OP_COLLECTIVE && op->peer != ANYONE;
    return relative ? op->peer - RELATIVE_BIAS + rank->rank : op->peer;
}

/* The rank that one of the rank's `peers` is about. */
static inline int64_t peer_number(const struct rank_state *rank, const struct page_peer *peer)
{
    return (int64_t)peer->key - 1 + (rank->relative ? rank->rank : 0);
}

/* Whether it has ended, or has reached MPI_Finalize. */
static inline bool rank_is_over(const struct rank_state *rank)
{
    return rank->state == PROCESS_GONE || rank->phase == PHASE_FINALIZE ||
           rank->phase == PHASE_DONE;
}

/* Whether it has ended without reaching MPI_Finalize. */
static inline bool rank_is_dead(const struct rank_state *rank)
{
    return rank->state == PROCESS_GONE && rank->phase != PHASE_FINALIZE &&
           rank->phase != PHASE_DONE;
}

/* Whether it has completed a call lately. */
static inline bool rank_is_moving(const struct rank_state *rank)
{
    return rank->still < STILL_AFTER && rank->state != PROCESS_GONE &&
           !(rank->flags & RANK_UNTRACKED);
}

/* Whether it waits for other ranks, in a call or by polling. */
static inline bool rank_is_waiting(const struct rank_state *rank)
{
    return rank->flags & (RANK_INSIDE | RANK_POLLING) && !rank_is_moving(rank) &&
           rank->state <= PROCESS_SLEEP;
}
