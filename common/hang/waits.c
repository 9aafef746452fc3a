#include "hang/waits.h"

#define MAX_TURNS 8 /* followed on one communicator */

/* MET: the other side has done its part, or may have. SOFT: it has not, but this op may be complete
 * all the same. HARD: this op cannot complete until `node` goes on. */
struct dependence {
    enum { MET, SOFT, HARD } strength;
    uint32_t node;
};

static const struct dependence met = {MET, 0};

static uint32_t find_circle(struct waits *waits, uint32_t *table, size_t mask,
                            const struct page_comm *comm)
{
    size_t at = (size_t)((comm->id * UINT64_C(0x9e3779b97f4a7c15)) >> 20);
    /* Ids that crowd one place were made up, and get circles of their own. */
    for (int tries = 0; tries < 64 && table[at & mask]; tries++, at++)
        if (waits->communicators.at[table[at & mask] - 1].id == comm->id)
            return table[at & mask] - 1;
    struct communicator *communicator = array_push(&waits->communicators);
    if (!communicator)
        return NO_INDEX;
    *communicator = (struct communicator){.id = comm->id, .size = comm->size};
    table[at & mask] = table[at & mask] ? table[at & mask] : (uint32_t)waits->communicators.count;
    return (uint32_t)waits->communicators.count - 1;
}

static bool find_circles(struct waits *waits)
{
    const struct world *world = waits->world;
    size_t room = 2;
    uint32_t first = 0;
    while (room < 2 * world->comms.count)
        room *= 2;
    auto_free uint32_t *table = calloc(room, sizeof *table);
    array_each (rank, &world->ranks) {
        for (uint32_t comm = rank->first_comm; comm < rank->first_comm + rank->comms; comm++) {
            if (!table || (waits->communicator_of[comm] = find_circle(
                               waits, table, room - 1, &world->comms.at[comm])) == NO_INDEX)
                return false;
            waits->communicators.at[waits->communicator_of[comm]].count++;
        }
    }
    array_each (communicator, &waits->communicators) {
        communicator->first = first;
        first += communicator->count;
        communicator->count = 0;
    }
    for (uint32_t i = 0; i < world->ranks.count; i++) {
        for (uint32_t comm = world->ranks.at[i].first_comm;
             comm < world->ranks.at[i].first_comm + world->ranks.at[i].comms; comm++) {
            struct communicator *communicator =
                &waits->communicators.at[waits->communicator_of[comm]];
            waits->members[communicator->first + communicator->count++] = (struct member){i, comm};
        }
    }
    return true;
}

static const struct page_peer *counts_with(const struct world *world, const struct rank_state *rank,
                                           int32_t peer)
{
    static const struct page_peer none;
    size_t low = rank->first_peer, end = low + rank->peers;
    for (size_t high = end; low < high;) {
        size_t middle = (low + high) / 2;
        if (world->peers.at[middle].key <= peer)
            low = middle + 1;
        else
            high = middle;
    }
    return low < end && world->peers.at[low].key - 1 == peer ? &world->peers.at[low] : &none;
}

/* The buckets in which a message has been sent and not yet received. */
static uint8_t on_the_way(const struct world *world, const struct rank_state *from,
                          const struct rank_state *to)
{
    const struct page_peer *sent = counts_with(world, from, to->rank),
                           *got = counts_with(world, to, from->rank);
    uint8_t buckets = 0;
    for (unsigned i = 0; i < PAGE_BUCKETS; i++)
        buckets |= (uint8_t)((sent->sent[i] != got->got[i]) << i);
    return buckets;
}

bool waits_open(struct waits *waits)
{
    const struct world *world = waits->world;
    waits->members = calloc(world->comms.count + 1, sizeof *waits->members);
    waits->communicator_of = calloc(world->comms.count + 1, sizeof *waits->communicator_of);
    waits->mail = calloc(world->ranks.count + 1, 1);
    if (!waits->members || !waits->communicator_of || !waits->mail)
        return false;
    array_each (rank, &world->ranks) {
        for (size_t i = rank->first_peer; i < rank->first_peer + rank->peers; i++) {
            const struct rank_state *to = world_find(world, (int64_t)world->peers.at[i].key - 1);
            if (to)
                waits->mail[to - world->ranks.at] |= on_the_way(world, rank, to);
        }
    }
    return find_circles(waits);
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

static uint32_t anyone_in(struct waits *waits, struct communicator *communicator)
{
    if (communicator->anyone)
        return communicator->anyone;
    communicator->anyone = graph_add_node(&waits->graph, 1);
    each_member(member, waits, communicator)
        graph_add_edge(&waits->graph, member->rank, communicator->anyone);
    if (communicator->count != communicator->size)
        graph_add_edge(&waits->graph, waits->unseen, communicator->anyone);
    return communicator->anyone;
}

static struct dependence on_sender(struct waits *waits, const struct rank_state *rank,
                                   const struct page_op *op)
{
    struct communicator *communicator = communicator_of(waits, rank, op);
    const struct rank_state *peer = world_find(waits->world, op->peer);
    unsigned fitting =
        op->tag == ANYONE ? (1U << PAGE_BUCKETS) - 1 : 1U << page_bucket(communicator->id, op->tag);
    if (op->peer == ANYONE)
        return waits->mail[node_of(waits, rank)] & fitting
                   ? met
                   : (struct dependence){HARD, anyone_in(waits, communicator)};
    bool sent = peer && !rank_is_dead(peer) && !rank_is_moving(peer) &&
                on_the_way(waits->world, peer, rank) & fitting;
    return sent ? met : (struct dependence){HARD, node_of(waits, peer)};
}

static bool has_posted_receive(const struct waits *waits, const struct rank_state *peer,
                               const struct rank_state *rank, const struct page_op *send)
{
    for (size_t i = peer->first_op; i < peer->first_op + peer->ops; i++) {
        const struct page_op *op = &waits->world->ops.at[i];
        bool current = i >= peer->first_op + peer->waits || peer->flags & RANK_INSIDE;
        if (current && op->kind == OP_RECEIVE && (op->peer == ANYONE || op->peer == rank->rank) &&
            (op->tag == ANYONE || op->tag == send->tag) &&
            communicator_of(waits, peer, op) == communicator_of(waits, rank, send))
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

static struct dependence on_receiver(const struct waits *waits, const struct rank_state *rank,
                                     const struct page_op *op)
{
    const struct rank_state *peer = world_find(waits->world, op->peer);
    bool taken = peer && !rank_is_dead(peer) && !rank_is_moving(peer) &&
                 (!(on_the_way(waits->world, rank, peer) >>
                        page_bucket(communicator_of(waits, rank, op)->id, op->tag) &
                    1) ||
                  has_posted_receive(waits, peer, rank, op));
    if (taken || (waits->for_proof && may_be_delayed(rank, peer, op)))
        return met;
    return (struct dependence){op->kind == OP_SYNC_SEND ? HARD : SOFT, node_of(waits, peer)};
}

bool waits_has_entered(const struct waits *waits, struct member member,
                       const struct collective *turn)
{
    return (int32_t)(waits->world->comms.at[member.comm].turns - turn->number) >= 0;
}

const struct page_collective *waits_word(const struct waits *waits, struct member member,
                                         const struct collective *turn)
{
    const struct page_comm *comm = &waits->world->comms.at[member.comm];
    const struct rank_state *rank = &waits->world->ranks.at[member.rank];
    bool known =
        comm->turns - turn->number < PAGE_HISTORY && !rank_is_dead(rank) && !rank_is_moving(rank);
    return known ? &comm->history[turn->number % PAGE_HISTORY] : NULL;
}

bool turns_agree(const struct page_collective *a, const struct page_collective *b)
{
    return a->call == b->call && a->root == b->root && a->bytes == b->bytes &&
           (a->op == b->op || !a->op || !b->op);
}

const struct collective *waits_turn_of(const struct waits *waits, const struct rank_state *rank,
                                       const struct page_op *op)
{
    for (uint32_t i = op->kind == OP_COLLECTIVE ? communicator_of(waits, rank, op)->turns
                                                : NO_INDEX;
         i != NO_INDEX; i = waits->turns.at[i].next)
        if (waits->turns.at[i].number == op->turn)
            return &waits->turns.at[i];
    return NULL;
}

static struct collective *add_turn(struct waits *waits, struct communicator *communicator,
                                   const struct page_op *op)
{
    const struct page_collective *first = NULL;
    int known = 0;
    for (uint32_t i = communicator->turns; i != NO_INDEX; i = waits->turns.at[i].next)
        known++;
    struct collective *turn = known < MAX_TURNS && communicator->count <= communicator->size
                                  ? array_push(&waits->turns)
                                  : NULL;
    if (!turn)
        return NULL;
    *turn = (struct collective){(uint32_t)(communicator - waits->communicators.at), op->turn,
                                communicator->turns, .call = op->call};
    communicator->turns = (uint32_t)waits->turns.count - 1;
    each_member(member, waits, communicator)
    {
        const struct page_collective *word = waits_word(waits, *member, turn);
        const struct rank_state *rank = &waits->world->ranks.at[member->rank];
        bool absent = !waits_has_entered(waits, *member, turn);
        first = first ? first : word;
        turn->mismatched |= word && !turns_agree(word, first);
        turn->absent += absent;
        turn->absent_for_good |= absent && rank_is_over(rank) && !(rank->flags & RANK_INEXACT);
    }
    return turn;
}

static struct dependence on_absent(struct waits *waits, struct collective *turn)
{
    const struct communicator *communicator = &waits->communicators.at[turn->communicator];
    bool some_unseen = communicator->count < communicator->size;
    if (!turn->node) {
        turn->node = graph_add_node(&waits->graph, turn->absent + some_unseen);
        each_member(member, waits, communicator) if (!waits_has_entered(waits, *member, turn))
            graph_add_edge(&waits->graph, member->rank, turn->node);
        if (some_unseen)
            graph_add_edge(&waits->graph, waits->unseen, turn->node);
    }
    return (struct dependence){HARD, turn->node};
}

static bool root_has_entered(const struct waits *waits, const struct rank_state *root,
                             const struct collective *turn)
{
    for (uint32_t comm = root->first_comm; comm < root->first_comm + root->comms; comm++)
        if (waits->communicator_of[comm] == turn->communicator)
            return waits_has_entered(waits, (struct member){0, comm}, turn);
    return true;
}

/* A mismatch can complete by luck, so it holds a rank only while every member is held too. Files
 * are slow enough for such luck to take its time, and so is a network that delays its sends. */
static struct dependence on_members(struct waits *waits, const struct rank_state *rank,
                                    const struct page_op *op)
{
    const struct call_row *row = call_row(op->call);
    struct communicator *communicator = communicator_of(waits, rank, op);
    struct collective *turn = (struct collective *)waits_turn_of(waits, rank, op);
    const struct rank_state *root = world_find(waits->world, op->peer);
    if (!turn && !(turn = add_turn(waits, communicator, op)))
        return met;
    bool delayed = rank->flags & RANK_UNDELIVERED;
    turn->waiters++;
    if (!turn->absent && communicator->count == communicator->size)
        return turn->mismatched && ((row->on == ON_COMM && !delayed) || !waits->for_proof)
                   ? (struct dependence){HARD, anyone_in(waits, communicator)}
                   : met;
    if (row->needs == NEEDS_ROOT && op->tag && root && root != rank &&
        !root_has_entered(waits, root, turn))
        return (struct dependence){HARD, node_of(waits, root)};
    bool needs_all =
        op->tag && (row->needs == NEEDS_ALL || (row->needs == ROOT_NEEDS_ALL && root == rank));
    return needs_all || (turn->absent_for_good && !delayed) || !waits->for_proof
               ? on_absent(waits, turn)
               : met;
}

static struct dependence depend(struct waits *waits, const struct rank_state *rank,
                                const struct page_op *op)
{
    if (op->kind == OP_OPAQUE)
        return met;
    return op->kind == OP_COLLECTIVE ? on_members(waits, rank, op)
           : op->kind == OP_RECEIVE  ? on_sender(waits, rank, op)
                                     : on_receiver(waits, rank, op);
}

/* A call that waits for all its ops needs each hard one. With none, it is held by some soft one,
 * unless it may be held by one that is merely slow. */
static uint32_t add_needs(struct waits *waits, const struct rank_state *rank)
{
    const struct call_row *row = call_row(rank->call);
    bool any = row->index || row->flag;
    uint32_t counts[HARD + 1] = {0};
    struct dependence found[PAGE_HANDLES + 4];
    size_t count = 0;
    each_wait(op, waits->world, rank)
    {
        if (count == COUNT(found))
            return 0;
        found[count] = depend(waits, rank, op);
        counts[found[count++].strength]++;
    }
    bool by_hard = counts[HARD] && !any;
    if (!by_hard && counts[MET] && waits->for_proof)
        return 0;
    for (size_t i = 0; i < count; i++)
        if (found[i].strength >= (by_hard ? HARD : SOFT))
            graph_add_edge(&waits->graph, found[i].node, node_of(waits, rank));
    return by_hard ? counts[HARD] : counts[HARD] + counts[SOFT] > 0;
}

void waits_build(struct waits *waits, bool for_proof)
{
    const struct world *world = waits->world;
    graph_free(&waits->graph);
    waits->turns.count = 0;
    waits->for_proof = for_proof;
    array_each (communicator, &waits->communicators) {
        communicator->anyone = 0;
        communicator->turns = NO_INDEX;
    }
    for (size_t i = 0; i <= world->ranks.count; i++)
        waits->unseen = graph_add_node(&waits->graph, 0);
    for (size_t i = 0; i < world->ranks.count && !waits->graph.failed; i++) {
        const struct rank_state *rank = &world->ranks.at[i];
        bool doubted = for_proof && rank->flags & (RANK_INEXACT | RANK_POLLING);
        uint32_t need = 0;
        if (rank_is_dead(rank) || (rank_is_over(rank) && !doubted && !rank_is_moving(rank)))
            need = NEVER_FREE;
        else if (rank_is_waiting(rank) && !doubted && !rank_is_over(rank))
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
    free(waits->mail);
    free(waits->communicators.at);
    free(waits->turns.at);
}
