/* Builds, packs and unpacks snapshots.
 *
 * Format 2. Integers are little-endian, and there is no padding.
 *
 *   header  u16 header_size, rank_size, comm_size, op_size, peer_size
 *   then a record for each rank:
 *     u32   the length of the rest of the record
 *     rank  u64 progress; i32 rank; u32 still, state_for; u8 state, call, flags, phase;
 *           u16 waits, ops, comms, peers
 *     comm  (`comms` times) u64 id; u32 size, last_seq; 4 of {i32 root; u32 bytes; u8 call, op}
 *     op    (`ops` times) i32 peer, tag; u32 seq; u16 comm; u8 kind, call
 *     peer  (`peers` times) i32 key; 4 of u32 sent; 4 of u32 got
 *     and in a world of kind PAGE_NCCL:
 *     u16   queues, queue_size, call_size; then each queue, followed by its calls
 *     queue u64 id; i32 rank; u32 size, collectives; u16 calls; u8 flags
 *     call  u64 bytes; u32 order, number; i32 peer; u8 call, state, starts_group
 *
 * A later release may append fields to any of the parts, append more to a record, and add
 * states, calls and kinds of op. A reader goes by the sizes and skips what it does not know. Any
 * other change needs a new WORLD_FORMAT.
 *
 * A long snapshot is compressed: u16 0, and then pieces in the code of delta.h that add up to the
 * above. Each record is cut in four: up to its ops, up to its peers, up to its queues, and the
 * rest. The four have a coder each, and the header belongs to the first piece.
 */
#include "proto/snapshot.h"

#include <endian.h>
#include <openssl/evp.h>

#include "base/text.h"
#include "proto/delta.h"

#define COMPRESS_ABOVE 1024            /* bytes */
#define MAX_EXPANDED ((size_t)32 * MB) /* of one node's snapshot */
#define PIECES 4

_Static_assert(PAGE_HISTORY == 4 && PAGE_BUCKETS == 4, "the snapshot format has four of each");

/* The size in bytes of each part. */
struct sizes {
    uint16_t header, rank, comm, op, peer;
};

static const struct sizes own_sizes = {10, 32, 56, 16, 36};

/* How many queues a record has, and the size in bytes of their parts. */
struct queue_list {
    uint16_t count, queue, call;
};

#define QUEUE_LIST_SIZE 6
#define QUEUE_SIZE 23
#define CALL_SIZE 23

/* A place to write to or read from. One function for each part serves both directions. */
struct cursor {
    char *write;
    const char *read;
};

static inline uint64_t transfer(struct cursor *cursor, uint64_t value, size_t size)
{
    uint64_t little = cursor->write ? htole64(value) : 0;
    if (cursor->write)
        cursor->write = mempcpy(cursor->write, &little, size);
    else if (cursor->read)
        memcpy(&little, (cursor->read += size) - size, size);
    return le64toh(little);
}

#define TRANSFER(member)                                                                           \
    ((member) = (__typeof__(member))transfer(&cursor, (uint64_t)(member), sizeof(member)))

static struct sizes transfer_sizes(struct cursor cursor, struct sizes sizes)
{
    TRANSFER(sizes.header), TRANSFER(sizes.rank), TRANSFER(sizes.comm), TRANSFER(sizes.op);
    TRANSFER(sizes.peer);
    return sizes;
}

static struct rank_state transfer_rank(struct cursor cursor, struct rank_state rank)
{
    TRANSFER(rank.progress), TRANSFER(rank.rank), TRANSFER(rank.still), TRANSFER(rank.state_for);
    TRANSFER(rank.state), TRANSFER(rank.call), TRANSFER(rank.flags), TRANSFER(rank.phase);
    TRANSFER(rank.waits), TRANSFER(rank.ops), TRANSFER(rank.comms), TRANSFER(rank.peers);
    return rank;
}

static struct page_comm transfer_comm(struct cursor cursor, struct page_comm comm)
{
    TRANSFER(comm.id), TRANSFER(comm.size), TRANSFER(comm.last_seq);
    for (struct page_collective *past = comm.history; past < comm.history + PAGE_HISTORY; past++)
        TRANSFER(past->root), TRANSFER(past->bytes), TRANSFER(past->call), TRANSFER(past->op);
    return comm;
}

static struct page_op transfer_op(struct cursor cursor, struct page_op op)
{
    TRANSFER(op.peer), TRANSFER(op.tag), TRANSFER(op.seq), TRANSFER(op.comm), TRANSFER(op.kind);
    TRANSFER(op.call);
    return op;
}

static struct page_peer transfer_peer(struct cursor cursor, struct page_peer peer)
{
    TRANSFER(peer.key);
    for (int i = 0; i < PAGE_BUCKETS; i++)
        TRANSFER(peer.sent[i]);
    for (int i = 0; i < PAGE_BUCKETS; i++)
        TRANSFER(peer.got[i]);
    return peer;
}

static struct queue_list transfer_queue_list(struct cursor cursor, struct queue_list list)
{
    TRANSFER(list.count), TRANSFER(list.queue), TRANSFER(list.call);
    return list;
}

static struct call_queue transfer_queue(struct cursor cursor, struct call_queue queue)
{
    TRANSFER(queue.id), TRANSFER(queue.rank), TRANSFER(queue.size), TRANSFER(queue.collectives);
    TRANSFER(queue.calls), TRANSFER(queue.flags);
    return queue;
}

static struct queued_call transfer_call(struct cursor cursor, struct queued_call call)
{
    TRANSFER(call.bytes), TRANSFER(call.order), TRANSFER(call.number), TRANSFER(call.peer);
    TRANSFER(call.call), TRANSFER(call.state), TRANSFER(call.starts_group);
    return call;
}

static size_t record_length(const struct sizes *sizes, const struct rank_state *rank)
{
    return sizes->rank + (size_t)rank->comms * sizes->comm + (size_t)rank->ops * sizes->op +
           (size_t)rank->peers * sizes->peer;
}

/* Lengthens the buffer, and returns a cursor that writes the new bytes. */
static struct cursor append(struct buf *out, size_t size)
{
    static const char zeros[64];
    buf_add(out, zeros, size);
    return (struct cursor){.write =
                               (char *)xalloc(out->failed ? NULL : out->data) + out->length - size};
}

/* Returns a cursor that reads at `*bytes`, and moves that on. */
static struct cursor consume(const char **bytes, size_t size)
{
    return (struct cursor){.read = (*bytes += size) - size};
}

struct rank_state *world_add(struct world *world, struct rank_state rank)
{
    struct rank_state *added = array_push(&world->ranks);
    rank.waits = rank.ops = rank.comms = rank.peers = rank.queues = 0;
    rank.first_queue = (uint32_t)world->queues.count;
    rank.first_op = (uint32_t)world->ops.count;
    rank.first_comm = (uint32_t)world->comms.count;
    rank.first_peer = (uint32_t)world->peers.count;
    rank.node = (uint32_t)world->nodes.count - 1;
    *added = rank;
    return added;
}

/* Packs the rank's queues, each with at most its last `most` calls. */
static void pack_queues(const struct world *world, const struct rank_state *rank, uint16_t most,
                        struct buf *out)
{
    transfer_queue_list(append(out, QUEUE_LIST_SIZE),
                        (struct queue_list){rank->queues, QUEUE_SIZE, CALL_SIZE});
    for (unsigned i = 0; i < rank->queues; i++) {
        struct call_queue queue = world->queues.at[rank->first_queue + i];
        size_t end = queue.first_call + queue.calls;
        if (queue.calls > most) {
            queue.calls = most;
            queue.flags &= (uint8_t)~QUEUE_WHOLE;
        }
        transfer_queue(append(out, QUEUE_SIZE), queue);
        for (size_t call = end - queue.calls; call < end; call++)
            transfer_call(append(out, CALL_SIZE), world->calls.at[call]);
    }
}

static void pack(const struct world *world, bool with_peers, uint16_t most_calls, struct buf *out)
{
    transfer_sizes(append(out, own_sizes.header), own_sizes);
    array_each (whole, &world->ranks) {
        struct rank_state rank = *whole;
        if (!with_peers) {
            rank.flags |= RANK_INEXACT;
            rank.ops = rank.waits;
            rank.peers = 0;
        }
        append(out, sizeof(uint32_t));
        size_t start = out->length;
        transfer_rank(append(out, own_sizes.rank), rank);
        for (unsigned i = 0; i < rank.comms; i++)
            transfer_comm(append(out, own_sizes.comm), world->comms.at[rank.first_comm + i]);
        for (unsigned i = 0; i < rank.ops; i++)
            transfer_op(append(out, own_sizes.op), world->ops.at[rank.first_op + i]);
        for (unsigned i = 0; i < rank.peers; i++)
            transfer_peer(append(out, own_sizes.peer), world->peers.at[rank.first_peer + i]);
        if (world->kind == PAGE_NCCL)
            pack_queues(world, &rank, most_calls, out);
        transfer(&(struct cursor){.write = out->data + start - sizeof(uint32_t)},
                 out->length - start, sizeof(uint32_t));
    }
}

void world_pack(const struct world *world, bool with_peers, struct buf *out)
{
    pack(world, with_peers, with_peers ? NCCL_HISTORY : 0, out);
}

static bool unpack_queues(struct world *world, struct rank_state *rank, const char *bytes,
                          const char *end)
{
    if (end - bytes < QUEUE_LIST_SIZE) /* it is from a node where no rank has a page */
        return true;
    struct queue_list list =
        transfer_queue_list(consume(&bytes, QUEUE_LIST_SIZE), (struct queue_list){0});
    if (list.queue < QUEUE_SIZE || list.call < CALL_SIZE)
        return false;
    for (; rank->queues < list.count; rank->queues++) {
        if (end - bytes < list.queue)
            return false;
        struct call_queue queue =
            transfer_queue(consume(&bytes, list.queue), (struct call_queue){0});
        if ((size_t)(end - bytes) < (size_t)queue.calls * list.call)
            return false;
        queue.first_call = (uint32_t)world->calls.count;
        for (unsigned i = 0; i < queue.calls; i++) {
            struct queued_call call =
                transfer_call(consume(&bytes, list.call), (struct queued_call){0});
            queue.flags |= call.state > NCCL_STATE_DONE ? QUEUE_UNUSABLE : 0;
            *array_push(&world->calls) = call;
        }
        *array_push(&world->queues) = queue;
    }
    return true;
}

static bool unpack_record(struct world *world, const struct sizes *sizes, const char *bytes,
                          size_t length)
{
    const char *end = bytes + length;
    if (length < sizes->rank)
        return false;
    struct rank_state sent = transfer_rank(consume(&bytes, sizes->rank), (struct rank_state){0});
    if (record_length(sizes, &sent) > length || sent.rank < 0 || sent.waits > sent.ops)
        return false;
    /* A rank in an unknown state counts as working outside MPI, from which no hang follows. */
    if (sent.state >= PROCESS_KINDS) {
        sent.state = PROCESS_WORK;
        sent.flags = RANK_INEXACT | (sent.flags & (RANK_UNTRACKED | RANK_NAMELESS));
    }
    struct rank_state *rank = world_add(world, sent);
    for (; rank->comms < sent.comms; rank->comms++)
        *array_push(&world->comms) =
            transfer_comm(consume(&bytes, sizes->comm), (struct page_comm){0});
    for (; rank->ops < sent.ops; rank->ops++) {
        struct page_op op = transfer_op(consume(&bytes, sizes->op), (struct page_op){0});
        if (op.comm >= sent.comms || op.kind >= OP_KINDS)
            op.kind = OP_OPAQUE;
        *array_push(&world->ops) = op;
    }
    for (; rank->peers < sent.peers; rank->peers++)
        *array_push(&world->peers) =
            transfer_peer(consume(&bytes, sizes->peer), (struct page_peer){0});
    rank->waits = sent.waits;
    return world->kind != PAGE_NCCL || unpack_queues(world, rank, bytes, end);
}

bool world_unpack(struct world *world, const char *bytes, size_t length)
{
    if (length < own_sizes.header)
        return false;
    const char *end = bytes + length;
    struct sizes sizes = transfer_sizes((struct cursor){.read = bytes}, (struct sizes){0});
    if (sizes.header > length || sizes.header < own_sizes.header || sizes.rank < own_sizes.rank ||
        sizes.comm < own_sizes.comm || sizes.op < own_sizes.op || sizes.peer < own_sizes.peer)
        return false;
    for (bytes += sizes.header; (size_t)(end - bytes) >= sizeof(uint32_t);) {
        struct cursor cursor = consume(&bytes, sizeof(uint32_t));
        size_t record = transfer(&cursor, 0, sizeof(uint32_t));
        if (record > (size_t)(end - bytes) || !unpack_record(world, &sizes, bytes, record))
            return false;
        bytes += record;
    }
    return bytes == end;
}

/* `plain` is the output of pack(). */
static void compress(const struct buf *plain, struct buf *out)
{
    struct delta_coder coders[PIECES] = {0};
    const char *done = plain->data, *end = done + plain->length;
    append(out, sizeof(uint16_t));
    for (const char *at = done + own_sizes.header; at < end; at = done) {
        struct cursor cursor = consume(&at, sizeof(uint32_t));
        size_t length = transfer(&cursor, 0, sizeof(uint32_t));
        struct rank_state rank = transfer_rank((struct cursor){.read = at}, (struct rank_state){0});
        size_t ops = own_sizes.rank + (size_t)rank.comms * own_sizes.comm;
        size_t cuts[PIECES] = {ops, ops + (size_t)rank.ops * own_sizes.op,
                               record_length(&own_sizes, &rank), length};
        for (size_t i = 0; i < PIECES; done = at + cuts[i++])
            delta_write(&coders[i], done, (size_t)(at + cuts[i] - done), out);
    }
    for (size_t i = 0; i < PIECES; i++)
        delta_free(&coders[i]);
}

static bool expand(const char *code, const char *end, struct buf *plain)
{
    struct delta_coder coders[PIECES] = {0};
    bool whole = true;
    size_t pieces = 0;
    for (code += sizeof(uint16_t); whole && code < end; pieces++)
        whole =
            delta_read(&coders[pieces % PIECES], &code, end, MAX_EXPANDED - plain->length, plain);
    for (size_t i = 0; i < PIECES; i++)
        delta_free(&coders[i]);
    return whole && pieces % PIECES == 0;
}

/* Replaces the content of `out`. Returns whether it has at most `limit` bytes. */
static bool pack_within(const struct world *world, bool with_peers, uint16_t most_calls,
                        size_t limit, struct buf *out)
{
    auto_buf struct buf code = {0};
    buf_clear(out);
    pack(world, with_peers, most_calls, out);
    if (out->length > COMPRESS_ABOVE && out->length <= MAX_EXPANDED)
        compress(out, &code);
    if (code.length && code.length < out->length && !code.failed) {
        buf_clear(out);
        buf_add(out, code.data, code.length);
    }
    return out->length <= limit;
}

#define LIST_BYTES(list) (world->list.count * sizeof *world->list.at)

int64_t world_bytes(const struct world *world)
{
    return (int64_t)(LIST_BYTES(ranks) + LIST_BYTES(ops) + LIST_BYTES(comms) + LIST_BYTES(peers) +
                     LIST_BYTES(queues) + LIST_BYTES(calls));
}

char *world_encode(const struct world *world, size_t limit)
{
    auto_buf struct buf bytes = {0};
    size_t room = limit / 4 * 3;
    uint16_t most = 0;
    array_each (queue, &world->queues)
        most = (uint16_t)min64(max64(most, queue->calls), NCCL_HISTORY);
    bool fits = pack_within(world, true, most, room, &bytes);
    while (!fits && (most /= 2))
        fits = pack_within(world, true, most, room, &bytes);
    if (!fits)
        fits = pack_within(world, false, 0, room, &bytes);
    size_t length = fits ? bytes.length : room;
    char *text = xcalloc(length / 3 * 4 + 8, 1);
    EVP_EncodeBlock((unsigned char *)text, (const unsigned char *)buf_text(&bytes), (int)length);
    return text;
}

bool world_decode(struct world *world, const char *text)
{
    size_t length = strlen(text);
    if (length < 4 || length >= INT32_MAX)
        return false;
    auto_free char *bytes = xalloc(malloc(length));
    int decoded = EVP_DecodeBlock((unsigned char *)bytes, (const unsigned char *)text, (int)length);
    /* OpenSSL counts the padding as bytes. */
    decoded -= (text[length - 1] == '=') + (text[length - 2] == '=');
    if (decoded < 2 || bytes[0] || bytes[1])
        return decoded > 0 && world_unpack(world, bytes, (size_t)decoded);
    auto_buf struct buf plain = {0};
    bool whole = expand(bytes, bytes + decoded, &plain);
    return world_unpack(world, buf_text(&plain), plain.length) && whole;
}

uint64_t words_hash(uint64_t hash, const void *bytes, size_t length)
{
    uint64_t word;
    size_t done = 0;
    for (; length - done >= sizeof word; done += sizeof word) {
        memcpy(&word, (const char *)bytes + done, sizeof word);
        hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 32;
    }
    return text_hash(hash, (const char *)bytes + done, length - done);
}

/* Whether a proof can depend on whether the rank spins or sleeps. */
static bool waits_in_send(const struct world *world, const struct rank_state *rank)
{
    for (size_t i = rank->first_op; i < rank->first_op + rank->waits; i++)
        if (world->ops.at[i].kind == OP_SEND)
            return true;
    return false;
}

uint64_t world_digest(const struct world *world, uint64_t digest)
{
    auto_buf struct buf bytes = {0};
    struct world steady = *world;
    auto_free struct rank_state *ranks = xcalloc(world->ranks.count, sizeof *ranks);
    steady.ranks.at = ranks;
    for (size_t i = 0; i < world->ranks.count; i++) {
        struct rank_state rank = world->ranks.at[i];
        if (rank.state == PROCESS_SLEEP && !waits_in_send(world, &rank))
            rank.state = PROCESS_WORK;
        rank.flags &= (uint8_t) ~(RANK_TRAFFIC | (rank.queues ? 0 : RANK_IO));
        rank.still = rank_is_moving(&rank);
        rank.state_for = 0;
        ranks[i] = rank;
    }
    world_pack(&steady, true, &bytes);
    return words_hash(digest, bytes.data, bytes.length);
}

static int compare_ranks(const void *a, const void *b)
{
    const struct rank_state *first = a, *second = b;
    if (first->rank == second->rank)
        return (first->state == PROCESS_GONE) - (second->state == PROCESS_GONE);
    return first->rank < second->rank ? -1 : 1;
}

void world_finish(struct world *world)
{
    size_t kept = 0;
    bool sorted = true;
    for (size_t i = 1; i < world->ranks.count; i++)
        sorted &= world->ranks.at[i - 1].rank < world->ranks.at[i].rank;
    if (!sorted)
        array_sort(&world->ranks, compare_ranks);
    array_each (rank, &world->ranks) {
        if (!kept || world->ranks.at[kept - 1].rank != rank->rank)
            world->ranks.at[kept++] = *rank;
        else if (rank->state != PROCESS_GONE)
            world->ranks.at[kept - 1].flags |= RANK_INEXACT;
    }
    world->ranks.count = kept;
    world->size = max64(world->size, kept ? (int64_t)world->ranks.at[kept - 1].rank + 1 : 0);
}

const struct rank_state *world_find(const struct world *world, int64_t rank)
{
    if (rank >= 0 && (size_t)rank < world->ranks.count && world->ranks.at[rank].rank == rank)
        return &world->ranks.at[rank];
    size_t low = 0;
    for (size_t high = world->ranks.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (world->ranks.at[middle].rank < rank)
            low = middle + 1;
        else
            high = middle;
    }
    return low < world->ranks.count && world->ranks.at[low].rank == rank ? &world->ranks.at[low]
                                                                         : NULL;
}

void world_free(struct world *world)
{
    free(world->ranks.at);
    free(world->ops.at);
    free(world->comms.at);
    free(world->peers.at);
    free(world->queues.at);
    free(world->calls.at);
    free(world->blocked_on);
    free(world->unusable_reason);
    names_free(&world->nodes);
    names_free(&world->silent);
    names_free(&world->unusable);
    *world = (struct world){0};
}
