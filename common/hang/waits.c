#include "hang/waits.h"

#define MOST_TURNS 8 /* followed on one communicator */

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
        if (waits->circles.at[table[at & mask] - 1].id == comm->id)
            return table[at & mask] - 1;
    struct circle *circle = array_push(&waits->circles);
    if (!circle)
        return NO_TURN;
    *circle = (struct circle){.id = comm->id, .size = comm->size};
    table[at & mask] = table[at & mask] ? table[at & mask] : (uint32_t)waits->circles.count;
    return (uint32_t)waits->circles.count - 1;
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
            if (!table || (waits->circle_of[comm] = find_circle(waits, table, room - 1,
                                                                &world->comms.at[comm])) == NO_TURN)
                return false;
            waits->circles.at[waits->circle_of[comm]].count++;
        }
    }
    array_each (circle, &waits->circles) {
        circle->first = first;
        first += circle->count;
        circle->count = 0;
    }
    for (uint32_t i = 0; i < world->ranks.count; i++) {
        for (uint32_t comm = world->ranks.at[i].first_comm;
             comm < world->ranks.at[i].first_comm + world->ranks.at[i].comms; comm++) {
            struct circle *circle = &waits->circles.at[waits->circle_of[comm]];
            waits->members[circle->first + circle->count++] = (struct member){i, comm};
        }
    }
    return true;
}

static const struct page_peer *counts_with(const struct world *world, const struct seen_rank *rank,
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
static uint8_t on_the_way(const struct world *world, const struct seen_rank *from,
                          const struct seen_rank *to)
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
    waits->circle_of = calloc(world->comms.count + 1, sizeof *waits->circle_of);
    waits->mail = calloc(world->ranks.count + 1, 1);
    if (!waits->members || !waits->circle_of || !waits->mail)
        return false;
    array_each (rank, &world->ranks) {
        for (size_t i = rank->first_peer; i < rank->first_peer + rank->peers; i++) {
            const struct seen_rank *to = world_find(world, (int64_t)world->peers.at[i].key - 1);
            if (to)
                waits->mail[to - world->ranks.at] |= on_the_way(world, rank, to);
        }
    }
    return find_circles(waits);
}

static struct circle *circle_of(const struct waits *waits, const struct seen_rank *rank,
                                const struct page_op *op)
{
    return &waits->circles.at[waits->circle_of[rank->first_comm + op->comm]];
}

static uint32_t node_of(const struct waits *waits, const struct seen_rank *rank)
{
    return rank ? (uint32_t)(rank - waits->world->ranks.at) : waits->unseen;
}

static uint32_t anyone_in(struct waits *waits, struct circle *circle)
{
    if (circle->anyone)
        return circle->anyone;
    circle->anyone = graph_add_node(&waits->graph, 1);
    each_member(member, waits, circle) graph_add_edge(&waits->graph, member->rank, circle->anyone);
    if (circle->count != circle->size)
        graph_add_edge(&waits->graph, waits->unseen, circle->anyone);
    return circle->anyone;
}

static struct dependence on_sender(struct waits *waits, const struct seen_rank *rank,
                                   const struct page_op *op)
{
    struct circle *circle = circle_of(waits, rank, op);
    const struct seen_rank *peer = world_find(waits->world, op->peer);
    unsigned fitting =
        op->tag == ANYONE ? (1U << PAGE_BUCKETS) - 1 : 1U << page_bucket(circle->id, op->tag);
    if (op->peer == ANYONE)
        return waits->mail[node_of(waits, rank)] & fitting
                   ? met
                   : (struct dependence){HARD, anyone_in(waits, circle)};
    bool sent = peer && !seen_is_dead(peer) && !seen_is_moving(peer) &&
                on_the_way(waits->world, peer, rank) & fitting;
    return sent ? met : (struct dependence){HARD, node_of(waits, peer)};
}

static bool has_posted_receive(const struct waits *waits, const struct seen_rank *peer,
                               const struct seen_rank *rank, const struct page_op *send)
{
    for (size_t i = peer->first_op; i < peer->first_op + peer->ops; i++) {
        const struct page_op *op = &waits->world->ops.at[i];
        bool current = i >= peer->first_op + peer->waits || peer->flags & SEEN_INSIDE;
        if (current && op->kind == OP_RECEIVE && (op->peer == ANYONE || op->peer == rank->rank) &&
            (op->tag == ANYONE || op->tag == send->tag) &&
            circle_of(waits, peer, op) == circle_of(waits, rank, send))
            return true;
    }
    return false;
}

/* Whether a send that is blocked might return with no help from its receiver: see transport.h. A
 * sender that sleeps may be waiting for the launcher to look up its peer's address. */
static bool may_be_delayed(const struct seen_rank *rank, const struct seen_rank *peer,
                           const struct page_op *op)
{
    if (op->kind == OP_SYNC_SEND)
        return false;
    if ((rank->flags | (peer ? peer->flags : 0)) & SEEN_UNDELIVERED)
        return true;
    if (op->kind == OP_LARGE_SEND || (peer && seen_is_dead(peer)))
        return false;
    return op->kind == OP_SMALL_SEND || rank->doing == DOING_SLEEP;
}

static struct dependence on_receiver(const struct waits *waits, const struct seen_rank *rank,
                                     const struct page_op *op)
{
    const struct seen_rank *peer = world_find(waits->world, op->peer);
    bool taken = peer && !seen_is_dead(peer) && !seen_is_moving(peer) &&
                 (!(on_the_way(waits->world, rank, peer) >>
                        page_bucket(circle_of(waits, rank, op)->id, op->tag) &
                    1) ||
                  has_posted_receive(waits, peer, rank, op));
    if (taken || (waits->for_proof && may_be_delayed(rank, peer, op)))
        return met;
    return (struct dependence){op->kind == OP_SYNC_SEND ? HARD : SOFT, node_of(waits, peer)};
}

bool waits_has_entered(const struct waits *waits, struct member member, const struct turn *turn)
{
    return (int32_t)(waits->world->comms.at[member.comm].turns - turn->number) >= 0;
}

const struct page_turn *waits_word(const struct waits *waits, struct member member,
                                   const struct turn *turn)
{
    const struct page_comm *comm = &waits->world->comms.at[member.comm];
    const struct seen_rank *rank = &waits->world->ranks.at[member.rank];
    bool known =
        comm->turns - turn->number < PAGE_TURNS && !seen_is_dead(rank) && !seen_is_moving(rank);
    return known ? &comm->history[turn->number % PAGE_TURNS] : NULL;
}

bool turns_agree(const struct page_turn *a, const struct page_turn *b)
{
    return a->call == b->call && a->root == b->root && a->bytes == b->bytes &&
           (a->op == b->op || !a->op || !b->op);
}

const struct turn *waits_turn_of(const struct waits *waits, const struct seen_rank *rank,
                                 const struct page_op *op)
{
    for (uint32_t i = op->kind == OP_COLLECTIVE ? circle_of(waits, rank, op)->turns : NO_TURN;
         i != NO_TURN; i = waits->turns.at[i].next)
        if (waits->turns.at[i].number == op->turn)
            return &waits->turns.at[i];
    return NULL;
}

static struct turn *add_turn(struct waits *waits, struct circle *circle, const struct page_op *op)
{
    const struct page_turn *first = NULL;
    int known = 0;
    for (uint32_t i = circle->turns; i != NO_TURN; i = waits->turns.at[i].next)
        known++;
    struct turn *turn =
        known < MOST_TURNS && circle->count <= circle->size ? array_push(&waits->turns) : NULL;
    if (!turn)
        return NULL;
    *turn = (struct turn){(uint32_t)(circle - waits->circles.at), op->turn, circle->turns,
                          .call = op->call};
    circle->turns = (uint32_t)waits->turns.count - 1;
    each_member(member, waits, circle)
    {
        const struct page_turn *word = waits_word(waits, *member, turn);
        const struct seen_rank *rank = &waits->world->ranks.at[member->rank];
        bool absent = !waits_has_entered(waits, *member, turn);
        first = first ? first : word;
        turn->mismatched |= word && !turns_agree(word, first);
        turn->absent += absent;
        turn->absent_for_good |= absent && seen_is_over(rank) && !(rank->flags & SEEN_INEXACT);
    }
    return turn;
}

static struct dependence on_absent(struct waits *waits, struct turn *turn)
{
    const struct circle *circle = &waits->circles.at[turn->circle];
    bool some_unseen = circle->count < circle->size;
    if (!turn->node) {
        turn->node = graph_add_node(&waits->graph, turn->absent + some_unseen);
        each_member(member, waits, circle) if (!waits_has_entered(waits, *member, turn))
            graph_add_edge(&waits->graph, member->rank, turn->node);
        if (some_unseen)
            graph_add_edge(&waits->graph, waits->unseen, turn->node);
    }
    return (struct dependence){HARD, turn->node};
}

static bool root_has_entered(const struct waits *waits, const struct seen_rank *root,
                             const struct turn *turn)
{
    for (uint32_t comm = root->first_comm; comm < root->first_comm + root->comms; comm++)
        if (waits->circle_of[comm] == turn->circle)
            return waits_has_entered(waits, (struct member){0, comm}, turn);
    return true;
}

/* A mismatch can complete by luck, so it holds a rank only while every member is held too. Files
 * are slow enough for such luck to take its time, and so is a network that delays its sends. */
static struct dependence on_members(struct waits *waits, const struct seen_rank *rank,
                                    const struct page_op *op)
{
    const struct call_row *row = call_row(op->call);
    struct circle *circle = circle_of(waits, rank, op);
    struct turn *turn = (struct turn *)waits_turn_of(waits, rank, op);
    const struct seen_rank *root = world_find(waits->world, op->peer);
    if (!turn && !(turn = add_turn(waits, circle, op)))
        return met;
    bool delayed = rank->flags & SEEN_UNDELIVERED;
    turn->waiters++;
    if (!turn->absent && circle->count == circle->size)
        return turn->mismatched && ((row->on == ON_COMM && !delayed) || !waits->for_proof)
                   ? (struct dependence){HARD, anyone_in(waits, circle)}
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

static struct dependence depend(struct waits *waits, const struct seen_rank *rank,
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
static uint32_t add_needs(struct waits *waits, const struct seen_rank *rank)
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
    array_each (circle, &waits->circles) {
        circle->anyone = 0;
        circle->turns = NO_TURN;
    }
    for (size_t i = 0; i <= world->ranks.count; i++)
        waits->unseen = graph_add_node(&waits->graph, 0);
    for (size_t i = 0; i < world->ranks.count && !waits->graph.failed; i++) {
        const struct seen_rank *rank = &world->ranks.at[i];
        bool doubted = for_proof && rank->flags & (SEEN_INEXACT | SEEN_POLLING);
        uint32_t need = 0;
        if (seen_is_dead(rank) || (seen_is_over(rank) && !doubted && !seen_is_moving(rank)))
            need = NEVER_FREE;
        else if (seen_is_waiting(rank) && !doubted && !seen_is_over(rank))
            need = add_needs(waits, rank);
        waits->graph.nodes.at[i] = need;
    }
    graph_solve(&waits->graph);
}

void waits_free(struct waits *waits)
{
    graph_free(&waits->graph);
    free(waits->members);
    free(waits->circle_of);
    free(waits->mail);
    free(waits->circles.at);
    free(waits->turns.at);
}
