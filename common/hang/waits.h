/* Turns a snapshot into a graph of who waits for whom. Node N is world->ranks.at[N].
 *
 * For a proof, a rank depends only on what it cannot do without, and a rank in any doubt can go on.
 * Otherwise every wait is taken at its word.
 */
#pragma once

#include "hang/graph.h"
#include "proto/snapshot.h"

#define NO_INDEX UINT32_MAX

struct member {
    uint32_t rank, comm; /* places in the world's arrays */
};

/* A communicator. */
struct communicator {
    uint64_t id;
    uint32_t size, first, count; /* its known members are in `members` */
    uint32_t anyone;             /* the node for any of them, or 0 */
    uint32_t turns;              /* the first of its turns */
};

/* A collective that some rank waits in. */
struct collective {
    uint32_t communicator, number, next;
    uint32_t node; /* needs all who have not entered it; 0 if nothing depends on that */
    uint32_t waiters, absent;
    bool absent_for_good, mismatched;
    uint8_t call;
};

struct waits {
    const struct world *world;
    bool for_proof;
    struct graph graph;
    uint32_t unseen; /* the node for all ranks that the snapshot lacks */
    struct member *members;
    uint32_t *communicator_of; /* by place in world->comms */
    uint8_t *mail;             /* by rank: the buckets in which a message awaits it */
    struct {
        struct communicator *at;
        size_t count;
    } communicators;
    struct {
        struct collective *at;
        size_t count;
    } turns;
};

/* Set `world` and zero the rest. The second can be called again, and solves the graph. */
bool waits_open(struct waits *waits);
void waits_build(struct waits *waits, bool for_proof);
void waits_free(struct waits *waits);

bool waits_has_entered(const struct waits *waits, struct member member,
                       const struct collective *turn);

/* What a member said in that turn, or NULL if that is not known. */
const struct page_collective *waits_word(const struct waits *waits, struct member member,
                                         const struct collective *turn);
bool turns_agree(const struct page_collective *a, const struct page_collective *b);

/* The turn that one of a rank's ops waits in, or NULL. */
const struct collective *waits_turn_of(const struct waits *waits, const struct rank_state *rank,
                                       const struct page_op *op);

#define each_member(member, waits, of)                                                             \
    for (__auto_type(member) = (waits)->members + (of)->first;                                     \
         (member) < (waits)->members + (of)->first + (of)->count; (member)++)

#define each_wait(op, world, rank)                                                                 \
    for (const struct page_op *(op) = (rank)->waits ? (world)->ops.at + (rank)->first_op : NULL;   \
         (op) && (op) < (world)->ops.at + (rank)->first_op + (rank)->waits; (op)++)
