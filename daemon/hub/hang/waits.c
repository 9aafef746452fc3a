/* The rules for what each kind of operation depends on. */
#include "hub/hang/waits.h"

#include "proto/library.h"

#define MAX_OPEN_COLLECTIVES 8 /* followed on one communicator */

/* MET: the peer has posted its side, or may have. DOUBTFUL: the same, but judged only by counts
 * that several tags share. SOFT: it has not, but this operation may have completed from a buffer.
 * HARD: it cannot complete until `node` proceeds. */
struct dependency {
    enum strength { MET, DOUBTFUL, SOFT, HARD } strength;
    uint32_t node;
};

static const struct dependency met = {MET, 0};

static uint32_t find_communicator(struct waits *waits, uint32_t *table, size_t mask,
                                  const struct page_comm *comm)
{
    size_t at = (size_t)((comm->id * UINT64_C(0x9e3779b97f4a7c15)) >> 20);
    /* The probe is bounded, since a job can forge ids that collide. Those stay separate. */
    for (int tries = 0; tries < 64 && table[at & mask]; tries++, at++)
        if (waits->communicators.at[table[at & mask] - 1].id == comm->id)
            return table[at & mask] - 1;
    struct communicator *communicator = array_push(&waits->communicators);
    *communicator = (struct communicator){.id = comm->id, .size = comm->size};
    table[at & mask] = table[at & mask] ? table[at & mask] : (uint32_t)waits->communicators.count;
    return (uint32_t)waits->communicators.count - 1;
}

/* The table is open-addressed and built once, since a million ranks pass through it. */
static void group_by_communicator(struct waits *waits)
{
    const struct world *world = waits->world;
    size_t room = 2;
    uint32_t first = 0;
    while (room < 2 * world->comms.count)
        room *= 2;
    auto_free uint32_t *table = xcalloc(room, sizeof *table);
    for (size_t i = 0; i < world->comms.count; i++)
        waits->communicator_of[i] = find_communicator(waits, table, room - 1, &world->comms.at[i]);
    array_each (rank, &world->ranks)
        for (uint32_t comm = rank->first_comm; comm < rank->first_comm + rank->comms; comm++)
            waits->communicators.at[waits->communicator_of[comm]].count++;
    array_each (communicator, &waits->communicators) {
        communicator->first = first;
        first += communicator->count;
        communicator->count = 0;
    }
    waits->members = xcalloc(first, sizeof *waits->members);
    for (uint32_t i = 0; i < world->ranks.count; i++) {
        for (uint32_t comm = world->ranks.at[i].first_comm;
             comm < world->ranks.at[i].first_comm + world->ranks.at[i].comms; comm++) {
            struct communicator *communicator =
                &waits->communicators.at[waits->communicator_of[comm]];
            waits->members[communicator->first + communicator->count++] = (struct member){i, comm};
        }
    }
}

static const struct page_peer *message_counts(const struct world *world,
                                              const struct rank_state *rank, int32_t peer)
{
    static const struct page_peer none;
    size_t low = rank->first_peer, end = low + rank->peers;
    for (size_t high = end; low < high;) {
        size_t middle = (low + high) / 2;
        if (peer_number(rank, &world->peers.at[middle]) < peer)
            low = middle + 1;
        else
            high = middle;
    }
    return low < end && peer_number(rank, &world->peers.at[low]) == peer ? &world->peers.at[low]
                                                                         : &none;
}

/* The buckets in which a message has been sent and not yet received. */
static uint8_t buckets_in_flight(const struct world *world, const struct rank_state *from,
                                 const struct rank_state *to)
{
    const struct page_peer *sent = message_counts(world, from, to->rank),
                           *got = message_counts(world, to, from->rank);
    uint8_t buckets = 0;
    for (unsigned i = 0; i < PAGE_BUCKETS; i++)
        buckets |= (uint8_t)((sent->sent[i] != got->got[i]) << i);
    return buckets;
}

void waits_open(struct waits *waits, const struct world *world)
{
    *waits = (struct waits){.world = world};
    waits->communicator_of = xcalloc(world->comms.count, sizeof *waits->communicator_of);
    waits->in_flight = xcalloc(world->ranks.count, 1);
    array_each (rank, &world->ranks) {
        for (size_t i = rank->first_peer; i < rank->first_peer + rank->peers; i++) {
            const struct rank_state *to = world_find(world, peer_number(rank, &world->peers.at[i]));
            if (to)
                waits->in_flight[to - world->ranks.at] |= buckets_in_flight(world, rank, to);
        }
    }
    group_by_communicator(waits);
}

static bool is_for_proof(const struct waits *waits)
{
    return waits->level == WAITS_CERTAIN;
}

static struct communicator *communicator_of(const struct waits *waits,
                                            const struct rank_state *rank, const struct page_op *op)
{
    return &waits->communicators.at[waits->communicator_of[rank->first_comm + op->comm]];
}

static uint32_t node_of(const struct waits *waits, const struct rank_state *rank)
{
    return rank ? (uint32_t)(rank - waits->world->ranks.at) : waits->unseen;
}

/* Whether a member can get on with its communicator although its rank waits in another. */
static bool is_independent(const struct waits *waits, uint32_t comm)
{
    return is_for_proof(waits) && world_library(waits->world)->queues_calls &&
           waits->world->queues.at[comm].independent;
}

/* The graph node that a wait for this member depends on. */
static uint32_t member_node(const struct waits *waits, struct member member)
{
    return is_independent(waits, member.comm) ? waits->unseen : member.rank;
}

/* A rank's membership of a communicator, as an index into world->comms; or NO_INDEX. */
static uint32_t find_membership(const struct waits *waits, const struct rank_state *rank,
                                uint32_t communicator)
{
    for (uint32_t comm = rank->first_comm; comm < rank->first_comm + rank->comms; comm++)
        if (waits->communicator_of[comm] == communicator)
            return comm;
    return NO_INDEX;
}

static uint32_t any_member_node(struct waits *waits, struct communicator *communicator)
{
    if (communicator->anyone)
        return communicator->anyone;
    communicator->anyone = graph_add_node(&waits->graph, 1);
    each_member (member, waits, communicator)
        graph_add_edge(&waits->graph, member_node(waits, *member), communicator->anyone);
    if (communicator->count != communicator->size)
        graph_add_edge(&waits->graph, waits->unseen, communicator->anyone);
    return communicator->anyone;
}

/* For a queued send or receive, the replay has found whether the peer has reached its side. */
static struct dependency on_queued_peer(struct waits *waits, const struct rank_state *rank,
                                        const struct page_op *op)
{
    uint32_t communicator = waits->communicator_of[rank->first_comm + op->comm];
    const struct rank_state *peer = world_find(waits->world, op_peer(rank, op));
    uint32_t comm = peer ? find_membership(waits, peer, communicator) : NO_INDEX;
    if (op->seq || (is_for_proof(waits) && op->kind == OP_SEND && rank->flags & RANK_UNDELIVERED))
        return met;
    return (struct dependency){
        HARD, comm == NO_INDEX ? any_member_node(waits, communicator_of(waits, rank, op))
                               : member_node(waits, (struct member){node_of(waits, peer), comm})};
}

static bool may_take(const struct waits *waits, const struct rank_state *rank,
                     const struct page_op *receive, const struct rank_state *sender,
                     const struct page_op *send)
{
    return receive->kind == OP_RECEIVE &&
           (receive->peer == ANYONE || op_peer(rank, receive) == sender->rank) &&
           (receive->tag == ANYONE || receive->tag == send->tag) &&
           communicator_of(waits, rank, receive) == communicator_of(waits, sender, send);
}

static unsigned fitting_buckets(const struct waits *waits, const struct rank_state *rank,
                                const struct page_op *receive)
{
    return receive->tag == ANYONE
               ? (1U << PAGE_BUCKETS) - 1
               : 1U << page_bucket(communicator_of(waits, rank, receive)->id, receive->tag);
}

/* Whether the sender's call waits for a send that this receive takes. */
static bool is_being_sent(const struct waits *waits, const struct rank_state *rank,
                          const struct page_op *receive, const struct rank_state *sender)
{
    each_wait (op, waits->world, sender) {
        if (op->kind != OP_OPAQUE && op->kind != OP_RECEIVE && op->kind != OP_COLLECTIVE &&
            op_peer(sender, op) == rank->rank && may_take(waits, rank, receive, sender, op))
            return true;
    }
    return false;
}

static enum strength receive_strength(const struct waits *waits, const struct rank_state *rank,
                                      const struct page_op *op)
{
    const struct rank_state *peer = world_find(waits->world, op_peer(rank, op));
    unsigned in_flight = op->peer == ANYONE ? waits->in_flight[node_of(waits, rank)]
                         : peer && !rank_is_dead(peer) && !rank_is_moving(peer)
                             ? buckets_in_flight(waits->world, peer, rank)
                             : 0;
    if (!(in_flight & fitting_buckets(waits, rank, op)))
        return HARD;
    return waits->level != WAITS_POSSIBLE || (peer && is_being_sent(waits, rank, op, peer))
               ? MET
               : DOUBTFUL;
}

static struct dependency on_sender(struct waits *waits, const struct rank_state *rank,
                                   const struct page_op *op)
{
    enum strength strength = receive_strength(waits, rank, op);
    if (strength == MET)
        return met;
    return (struct dependency){
        strength, op->peer == ANYONE ? any_member_node(waits, communicator_of(waits, rank, op))
                                     : node_of(waits, world_find(waits->world, op_peer(rank, op)))};
}

static bool has_posted_receive(const struct waits *waits, const struct rank_state *peer,
                               const struct rank_state *rank, const struct page_op *send)
{
    for (size_t i = peer->first_op; i < peer->first_op + peer->ops; i++) {
        const struct page_op *op = &waits->world->ops.at[i];
        bool current = i >= peer->first_op + peer->waits || peer->flags & RANK_INSIDE;
        if (current && may_take(waits, peer, op, rank, send))
            return true;
    }
    return false;
}

/* Whether a send that is blocked might return with no help from its receiver: see transport.h. A
 * sender that sleeps may be waiting for the launcher to look up its peer's address. */
static bool may_be_delayed(const struct rank_state *rank, const struct rank_state *peer,
                           const struct page_op *op)
{
    if (op->kind == OP_SYNC_SEND)
        return false;
    if ((rank->flags | (peer ? peer->flags : 0)) & RANK_UNDELIVERED)
        return true;
    if (op->kind == OP_LARGE_SEND || (peer && rank_is_dead(peer)))
        return false;
    return op->kind == OP_SMALL_SEND || rank->state == PROCESS_SLEEP;
}

static struct dependency on_receiver(const struct waits *waits, const struct rank_state *rank,
                                     const struct page_op *op)
{
    const struct rank_state *peer = world_find(waits->world, op_peer(rank, op));
    bool taken = peer && !rank_is_dead(peer) && !rank_is_moving(peer) &&
                 (!(buckets_in_flight(waits->world, rank, peer) >>
                        page_bucket(communicator_of(waits, rank, op)->id, op->tag) &
                    1) ||
                  has_posted_receive(waits, peer, rank, op));
    if (taken || (is_for_proof(waits) && may_be_delayed(rank, peer, op)))
        return met;
    return (struct dependency){op->kind == OP_SYNC_SEND ? HARD : SOFT, node_of(waits, peer)};
}

static enum strength message_strength(const struct waits *waits, const struct rank_state *rank,
                                      const struct page_op *op)
{
    return op->kind == OP_OPAQUE || op->kind == OP_COLLECTIVE ? MET
           : op->kind == OP_RECEIVE                           ? receive_strength(waits, rank, op)
                                    : on_receiver(waits, rank, op).strength;
}

bool waits_lacks_match(const struct waits *waits, const struct rank_state *rank,
                       const struct page_op *op)
{
    return message_strength(waits, rank, op) >= SOFT;
}

bool waits_depends_on_peer(const struct waits *waits, const struct rank_state *rank,
                           const struct page_op *op)
{
    return message_strength(waits, rank, op) != MET;
}

uint64_t waits_unexpected(const struct waits *waits, const struct rank_state *from,
                          const struct rank_state *to)
{
    const struct world *world = waits->world;
    const struct page_peer *sent = message_counts(world, from, to->rank),
                           *got = message_counts(world, to, from->rank);
    uint32_t left[PAGE_BUCKETS];
    uint64_t count = 0;
    for (unsigned bucket = 0; bucket < PAGE_BUCKETS; bucket++)
        count += left[bucket] = sent->sent[bucket] - got->got[bucket];
    for (size_t i = to->first_op + to->waits; count && i < to->first_op + to->ops; i++) {
        const struct page_op *op = &world->ops.at[i];
        unsigned fitting =
            op->kind == OP_RECEIVE && (op->peer == ANYONE || op_peer(to, op) == from->rank)
                ? fitting_buckets(waits, to, op)
                : 0;
        unsigned bucket = 0;
        while (bucket < PAGE_BUCKETS && !(left[bucket] && fitting >> bucket & 1))
            bucket++;
        if (bucket < PAGE_BUCKETS)
            left[bucket]--, count--;
    }
    return count;
}

bool waits_has_entered(const struct waits *waits, struct member member,
                       const struct collective *collective)
{
    return (int32_t)(waits->world->comms.at[member.comm].last_seq - collective->number) >= 0;
}

const struct page_collective *waits_arguments(const struct waits *waits, struct member member,
                                              const struct collective *collective)
{
    const struct page_comm *comm = &waits->world->comms.at[member.comm];
    const struct rank_state *rank = &waits->world->ranks.at[member.rank];
    bool known = comm->last_seq - collective->number < PAGE_HISTORY && !rank_is_moving(rank) &&
                 (!rank_is_dead(rank) || world_library(waits->world)->queues_calls);
    return known ? &comm->history[collective->number % PAGE_HISTORY] : NULL;
}

bool collective_arguments_match(const struct page_collective *a, const struct page_collective *b)
{
    return a->call == b->call && a->root == b->root && a->bytes == b->bytes &&
           (a->op == b->op || !a->op || !b->op);
}

const struct collective *waits_collective_of(const struct waits *waits,
                                             const struct rank_state *rank,
                                             const struct page_op *op)
{
    for (uint32_t i = op->kind == OP_COLLECTIVE ? communicator_of(waits, rank, op)->first_collective
                                                : NO_INDEX;
         i != NO_INDEX; i = waits->collectives.at[i].next)
        if (waits->collectives.at[i].number == op->seq)
            return &waits->collectives.at[i];
    return NULL;
}

static struct collective *add_collective(struct waits *waits, struct communicator *communicator,
                                         const struct page_op *op)
{
    const struct page_collective *first = NULL;
    int known = 0;
    for (uint32_t i = communicator->first_collective; i != NO_INDEX;
         i = waits->collectives.at[i].next)
        known++;
    if (known >= MAX_OPEN_COLLECTIVES || communicator->count > communicator->size)
        return NULL;
    struct collective *collective = array_push(&waits->collectives);
    *collective = (struct collective){(uint32_t)(communicator - waits->communicators.at), op->seq,
                                      communicator->first_collective, .call = op->call};
    communicator->first_collective = (uint32_t)waits->collectives.count - 1;
    each_member (member, waits, communicator) {
        const struct page_collective *arguments = waits_arguments(waits, *member, collective);
        const struct rank_state *rank = &waits->world->ranks.at[member->rank];
        bool absent = !waits_has_entered(waits, *member, collective);
        first = first ? first : arguments;
        collective->mismatched |= arguments && !collective_arguments_match(arguments, first);
        collective->absent += absent;
        collective->member_has_ended |=
            absent && rank_is_over(rank) && !(rank->flags & RANK_INEXACT);
    }
    return collective;
}

static struct dependency on_absent(struct waits *waits, struct collective *collective)
{
    const struct communicator *communicator = &waits->communicators.at[collective->communicator];
    bool some_unseen = communicator->count < communicator->size;
    if (!collective->node) {
        collective->node = graph_add_node(&waits->graph, collective->absent + some_unseen);
        each_member (member, waits, communicator) {
            if (!waits_has_entered(waits, *member, collective))
                graph_add_edge(&waits->graph, member_node(waits, *member), collective->node);
        }
        if (some_unseen)
            graph_add_edge(&waits->graph, waits->unseen, collective->node);
    }
    return (struct dependency){HARD, collective->node};
}

/* A mismatched collective can complete by chance, so it blocks a rank only while every member is
 * blocked too. It proves nothing on a file, or while the network delays the rank's sends, since
 * those can be slow. */
static struct dependency on_members(struct waits *waits, const struct rank_state *rank,
                                    const struct page_op *op)
{
    const struct call_row *row = world_call(waits->world, op->call);
    struct communicator *communicator = communicator_of(waits, rank, op);
    struct collective *collective = (struct collective *)waits_collective_of(waits, rank, op);
    const struct rank_state *root = world_find(waits->world, op_peer(rank, op));
    if (!collective && !(collective = add_collective(waits, communicator, op)))
        return met;
    bool delayed = rank->flags & RANK_UNDELIVERED;
    collective->waiters++;
    if (!collective->absent && communicator->count == communicator->size)
        return collective->mismatched && ((row->on == ON_COMM && !delayed) || !is_for_proof(waits))
                   ? (struct dependency){HARD, any_member_node(waits, communicator)}
                   : met;
    if (row->needs == NEEDS_ROOT && op->tag && root && root != rank) {
        struct member member = {node_of(waits, root),
                                find_membership(waits, root, collective->communicator)};
        if (member.comm != NO_INDEX && !waits_has_entered(waits, member, collective))
            return (struct dependency){HARD, member_node(waits, member)};
    }
    bool needs_all =
        op->tag && (row->needs == NEEDS_ALL || (row->needs == ROOT_NEEDS_ALL && root == rank));
    return needs_all || (collective->member_has_ended && !delayed) || !is_for_proof(waits)
               ? on_absent(waits, collective)
               : met;
}

static struct dependency dependency_of(struct waits *waits, const struct rank_state *rank,
                                       const struct page_op *op)
{
    if (op->kind == OP_OPAQUE)
        return met;
    if (op->kind != OP_COLLECTIVE && world_library(waits->world)->queues_calls)
        return on_queued_peer(waits, rank, op);
    return op->kind == OP_COLLECTIVE ? on_members(waits, rank, op)
           : op->kind == OP_RECEIVE  ? on_sender(waits, rank, op)
                                     : on_receiver(waits, rank, op);
}

/* Adds a rank's edges, and returns its need. A call that waits for all of its operations needs each
 * hard one. With no hard one it needs any soft one, unless an operation that is merely slow may be
 * what blocks it. */
static uint32_t add_needs(struct waits *waits, const struct rank_state *rank)
{
    const struct call_row *row = world_call(waits->world, rank->call);
    bool any = row->index || row->flag;
    uint32_t counts[HARD + 1] = {0};
    struct dependency found[PAGE_HANDLES + 4];
    size_t count = 0;
    each_wait (op, waits->world, rank) {
        if (count == COUNT(found))
            return 0;
        found[count] = dependency_of(waits, rank, op);
        counts[found[count++].strength]++;
    }
    bool by_hard = counts[HARD] && !any;
    if (!by_hard && counts[MET] && is_for_proof(waits))
        return 0;
    enum strength least = by_hard ? HARD : counts[HARD] + counts[SOFT] ? SOFT : DOUBTFUL;
    for (size_t i = 0; i < count; i++)
        if (found[i].strength >= least)
            graph_add_edge(&waits->graph, found[i].node, node_of(waits, rank));
    return by_hard ? counts[HARD] : counts[MET] < count;
}

void waits_build(struct waits *waits, enum waits_level level)
{
    const struct world *world = waits->world;
    graph_free(&waits->graph);
    waits->collectives.count = 0;
    waits->level = level;
    array_each (communicator, &waits->communicators) {
        communicator->anyone = 0;
        communicator->first_collective = NO_INDEX;
    }
    for (size_t i = 0; i <= world->ranks.count; i++)
        waits->unseen = graph_add_node(&waits->graph, 0);
    for (size_t i = 0; i < world->ranks.count; i++) {
        const struct rank_state *rank = &world->ranks.at[i];
        bool uncertain = is_for_proof(waits) && rank->flags & (RANK_INEXACT | RANK_POLLING);
        uint32_t need = 0;
        if (rank_is_dead(rank) || (rank_is_over(rank) && !uncertain && !rank_is_moving(rank)))
            need = NEVER_FREE;
        else if (rank_is_waiting(rank) && !uncertain && !rank_is_over(rank))
            need = add_needs(waits, rank);
        waits->graph.nodes.at[i] = need;
    }
    graph_solve(&waits->graph);
}

void waits_free(struct waits *waits)
{
    graph_free(&waits->graph);
    free(waits->members);
    free(waits->communicator_of);
    free(waits->in_flight);
    free(waits->communicators.at);
    free(waits->collectives.at);
}
