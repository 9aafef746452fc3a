#include "proto/snapshot.h"

#include <openssl/evp.h>

#define SENT_BYTES offsetof(struct rank_state, first_op)

struct rank_state *world_add(struct world *world, struct rank_state rank)
{
    struct rank_state *added = array_push(&world->ranks);
    rank.waits = rank.ops = rank.comms = rank.peers = 0;
    rank.first_op = (uint32_t)world->ops.count;
    rank.first_comm = (uint32_t)world->comms.count;
    rank.first_peer = (uint32_t)world->peers.count;
    rank.node = (uint32_t)world->nodes.count - 1;
    if (added)
        *added = rank;
    return added;
}

void world_pack(const struct world *world, bool with_peers, struct buf *out)
{
    array_each (whole, &world->ranks) {
        struct rank_state rank = *whole;
        if (!with_peers) {
            rank.flags |= RANK_INEXACT;
            rank.ops = rank.waits;
            rank.peers = 0;
        }
        buf_add(out, &rank, SENT_BYTES);
        if (rank.comms)
            buf_add(out, world->comms.at + rank.first_comm, rank.comms * sizeof *world->comms.at);
        if (rank.ops)
            buf_add(out, world->ops.at + rank.first_op, rank.ops * sizeof *world->ops.at);
        if (rank.peers)
            buf_add(out, world->peers.at + rank.first_peer, rank.peers * sizeof *world->peers.at);
    }
}

static bool take(void *to, size_t size, const char **bytes)
{
    if (to)
        memcpy(to, *bytes, size);
    *bytes += size;
    return to;
}

void world_unpack(struct world *world, const char *bytes, size_t length)
{
    struct rank_state sent = {0};
    for (const char *end = bytes + length; (size_t)(end - bytes) >= SENT_BYTES;) {
        take(&sent, SENT_BYTES, &bytes);
        size_t listed = sent.comms * sizeof(struct page_comm) + sent.ops * sizeof(struct page_op) +
                        sent.peers * sizeof(struct page_peer);
        bool fit = listed <= (size_t)(end - bytes) && sent.rank >= 0 &&
                   sent.state < PROCESS_KINDS && sent.waits <= sent.ops;
        struct rank_state *rank = fit ? world_add(world, sent) : NULL;
        if (!rank)
            return;
        for (unsigned i = 0; i < sent.comms; i++)
            rank->comms += take(array_push(&world->comms), sizeof(struct page_comm), &bytes);
        for (unsigned i = 0; i < sent.ops; i++)
            rank->ops += take(array_push(&world->ops), sizeof(struct page_op), &bytes);
        for (unsigned i = 0; i < sent.peers; i++)
            rank->peers += take(array_push(&world->peers), sizeof(struct page_peer), &bytes);
        rank->waits = (uint16_t)min64(sent.waits, rank->ops);
        if (rank->comms != sent.comms || rank->ops != sent.ops || rank->peers != sent.peers)
            rank->flags |= RANK_INEXACT;
        for (size_t i = rank->first_op; i < world->ops.count; i++)
            if (world->ops.at[i].comm >= rank->comms || world->ops.at[i].kind >= OP_KINDS)
                world->ops.at[i].kind = OP_OPAQUE;
    }
}

char *world_encode(const struct world *world, size_t limit)
{
    auto_buf struct buf bytes = {0};
    world_pack(world, true, &bytes);
    if (bytes.length > limit / 4 * 3) {
        buf_clear(&bytes);
        world_pack(world, false, &bytes);
    }
    size_t length = (size_t)min64((int64_t)bytes.length, (int64_t)limit / 4 * 3);
    char *text = malloc(length / 3 * 4 + 8);
    if (text)
        EVP_EncodeBlock((unsigned char *)text, (const unsigned char *)buf_text(&bytes),
                        (int)length);
    return text;
}

void world_decode(struct world *world, const char *text)
{
    size_t length = strlen(text);
    auto_free char *bytes = length < INT32_MAX ? malloc(length + 4) : NULL;
    int decoded =
        bytes ? EVP_DecodeBlock((unsigned char *)bytes, (const unsigned char *)text, (int)length)
              : 0;
    if (decoded > 0)
        world_unpack(world, bytes, (size_t)decoded);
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
    free(world->blocked_on);
    names_free(&world->nodes);
    names_free(&world->silent);
    *world = (struct world){0};
}
