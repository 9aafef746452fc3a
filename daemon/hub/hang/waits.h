/* Builds the wait-for graph of a snapshot. Graph node N is world->ranks.at[N].
 *
 * For a proof, a rank depends only on what it cannot do without, and a rank whose state is
 * uncertain can proceed. Otherwise every wait counts as a dependency.
 */
#pragma once

#include "hub/hang/graph.h"
#include "proto/snapshot.h"

/* The end of a list of indexes. */
#define NO_INDEX UINT32_MAX

/* One rank's membership of one communicator. */
struct member {
    uint32_t rank, comm; /* indexes into world->ranks and world->comms */
};

/* All the members that share a communicator's id. */
struct communicator {
    uint64_t id;
    uint32_t size;
    uint32_t first, count;     /* its known members, in waits->members */
    uint32_t anyone;           /* the graph node that needs any member, or 0 */
    uint32_t first_collective; /* the head of its list in waits->collectives */
};

/* A collective call that some rank waits in. */
struct collective {
    uint32_t communicator, number, next;
    uint32_t node; /* the graph node that needs all absent members, or 0 */
    uint32_t waiters, absent;
    bool member_has_ended; /* an absent member has finalized or died */
    bool mismatched;
    uint8_t call;
};

/* Which waits count as dependencies. */
enum waits_level {
    WAITS_CERTAIN, /* for a proof */
    WAITS_LIKELY,  /* all whose peer has not posted its side */
    WAITS_POSSIBLE /* also a receive for which a message may be on its way, if only that explains
                    * why its rank waits */
};

/* The graph of one snapshot, and the indexes that it was built with. */
struct waits {
    const struct world *world;
    enum waits_level level;
    struct graph graph;
    uint32_t unseen; /* the graph node for all ranks that the snapshot lacks */
    struct member *members;
    uint32_t *communicator_of; /* by index into world->comms */
    uint8_t *in_flight;        /* by rank: the buckets in which a message is on its way to it */
    struct {
        struct communicator *at;
        size_t count;
    } communicators;
    struct {
        struct collective *at;
        size_t count;
    } collectives;
};

/* Indexes the snapshot, which must outlive `waits`. */
void waits_open(struct waits *waits, const struct world *world);

/* Builds and solves the graph, replacing any earlier one. */
void waits_build(struct waits *waits, enum waits_level level);

/* Frees the graph and the indexes. */
void waits_free(struct waits *waits);

/* Whether a member has entered the collective, or gone past it. */
bool waits_has_entered(const struct waits *waits, struct member member,
                       const struct collective *collective);

/* The call and arguments that a member gave at the collective's number, or NULL if unknown. */
const struct page_collective *waits_arguments(const struct waits *waits, struct member member,
                                              const struct collective *collective);

/* Whether two members made the same call, with the same root, size and operation. */
bool collective_arguments_match(const struct page_collective *a, const struct page_collective *b);

/* The collective that one of a rank's operations waits in, or NULL. */
const struct collective *waits_collective_of(const struct waits *waits,
                                             const struct rank_state *rank,
                                             const struct page_op *op);

/* Whether a rank's send or receive certainly has no counterpart yet. */
bool waits_lacks_match(const struct waits *waits, const struct rank_state *rank,
                       const struct page_op *op);

/* Whether the graph takes a send or receive to wait for its peer. */
bool waits_depends_on_peer(const struct waits *waits, const struct rank_state *rank,
                           const struct page_op *op);

/* How many of one rank's messages to another are neither received nor fit a posted receive. */
uint64_t waits_unexpected(const struct waits *waits, const struct rank_state *from,
                          const struct rank_state *to);

/* Loops over the known members of a communicator. */
#define each_member(member, waits, of)                                                             \
    for (__auto_type(member) = (waits)->members + (of)->first;                                     \
         (member) < (waits)->members + (of)->first + (of)->count; (member)++)

/* Loops over the operations that a rank's call waits for. */
#define each_wait(op, world, rank)                                                                 \
    for (const struct page_op *(op) = (rank)->waits ? (world)->ops.at + (rank)->first_op : NULL;   \
         (op) && (op) < (world)->ops.at + (rank)->first_op + (rank)->waits; (op)++)
