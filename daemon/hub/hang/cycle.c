/* One operation that has no counterpart stops one rank. The others run ahead until they need a
 * stopped rank, and so close the cycle. On the way most of them leave messages and collectives that
 * their peers have not reached. The rank that stopped first has left none, so the fault is looked
 * for only in the waits of such ranks, which are called origins here.
 */
#include "hub/hang/cycle.h"

#include "proto/library.h"

struct search {
    const struct waits *waits;
    const struct world *world;
    bool *in_cycle;       /* by graph node */
    bool *is_origin;      /* by rank */
    uint32_t *lowest_seq; /* by communicator: of the member that has entered fewest collectives */
    struct culprits *culprits;
};

static void add_culprit(const struct search *search, uint32_t node)
{
    uint32_t rank = (uint32_t)search->world->ranks.at[node].rank;
    ranges_add(&search->culprits->ranks, rank, rank);
}

static bool is_waiter(const struct search *search, uint32_t node)
{
    return search->in_cycle[node] && !rank_is_over(&search->world->ranks.at[node]);
}

static void find_lowest_seqs(struct search *search)
{
    const struct waits *waits = search->waits;
    array_each (communicator, &waits->communicators) {
        uint32_t *lowest = &search->lowest_seq[communicator - waits->communicators.at];
        each_member (member, waits, communicator) {
            uint32_t seq = search->world->comms.at[member->comm].last_seq;
            if (member == waits->members + communicator->first || (int32_t)(seq - *lowest) < 0)
                *lowest = seq;
        }
    }
}

/* Whether the rank has begun at most one operation that its peers have not. */
static bool is_origin(const struct search *search, const struct rank_state *rank)
{
    const struct world *world = search->world;
    uint64_t unmatched = 0, other_tags = 0;
    for (uint32_t comm = rank->first_comm; comm < rank->first_comm + rank->comms; comm++)
        unmatched += world->comms.at[comm].last_seq -
                     search->lowest_seq[search->waits->communicator_of[comm]];
    each_wait (op, world, rank) {
        unmatched += op->kind == OP_RECEIVE && waits_lacks_match(search->waits, rank, op);
    }
    for (size_t i = rank->first_peer; unmatched < 2 && i < rank->first_peer + rank->peers; i++) {
        const struct rank_state *to = world_find(world, peer_number(rank, &world->peers.at[i]));
        uint64_t count = to ? waits_unexpected(search->waits, rank, to) : 0;
        /* The message that the peer waits for, if one of the two has the wrong tag. */
        const struct page_op *wanted =
            count && to->waits == 1 ? &world->ops.at[to->first_op] : NULL;
        bool other_tag = wanted && wanted->kind == OP_RECEIVE && op_peer(to, wanted) == rank->rank;
        unmatched += count - (other_tag && !other_tags++);
    }
    return unmatched < 2;
}

/* How the members of a collective divide. */
struct division {
    size_t entered, absent; /* the absent ones are counted only if they are in the cycle */
    bool all_origins;       /* no member that has entered it has run ahead */
    bool absent_sends;      /* an absent origin waits for a message of its own to be received */
};

static bool waits_to_send(const struct search *search, uint32_t node)
{
    const struct rank_state *rank = &search->world->ranks.at[node];
    each_wait (op, search->world, rank) {
        if (op->kind != OP_RECEIVE && waits_lacks_match(search->waits, rank, op))
            return true;
    }
    return false;
}

static struct division divide(const struct search *search, const struct collective *collective)
{
    const struct waits *waits = search->waits;
    struct division division = {.all_origins = true};
    if (!collective->node || !search->in_cycle[collective->node])
        return division;
    each_member (member, waits, &waits->communicators.at[collective->communicator]) {
        bool entered = waits_has_entered(waits, *member, collective);
        bool absent = !entered && search->in_cycle[member->rank];
        bool origin = search->is_origin[member->rank];
        division.entered += entered;
        division.absent += absent;
        division.all_origins &= !entered || origin;
        division.absent_sends |= absent && origin && waits_to_send(search, member->rank);
    }
    return division;
}

/* The collective that fewest ranks are absent from, and of those the one that most have entered. */
static const struct collective *find_skipped(const struct search *search, bool origins_only,
                                             struct division *best)
{
    const struct collective *skipped = NULL;
    array_each (collective, &search->waits->collectives) {
        struct division own = divide(search, collective);
        if (!own.absent || (origins_only && !own.all_origins))
            continue;
        if (!skipped || own.absent < best->absent ||
            (own.absent == best->absent && own.entered > best->entered)) {
            skipped = collective;
            *best = own;
        }
    }
    return skipped;
}

static void blame_absent(const struct search *search, const struct collective *collective)
{
    const struct waits *waits = search->waits;
    each_member (member, waits, &waits->communicators.at[collective->communicator]) {
        if (search->in_cycle[member->rank] && !waits_has_entered(waits, *member, collective))
            add_culprit(search, member->rank);
    }
}

/* Either end of a message that an origin waits for may be wrong, so both are blamed. Returns how
 * many such messages there are. */
static size_t blame_messages(const struct search *search)
{
    const struct world *world = search->world;
    auto_free bool *blamed = xcalloc(world->ranks.count, sizeof *blamed);
    size_t count = 0;
    for (uint32_t node = 0; node < world->ranks.count; node++) {
        const struct rank_state *rank = &world->ranks.at[node];
        if (!search->is_origin[node] || !graph_is_stuck(&search->waits->graph, node))
            continue;
        each_wait (op, world, rank) {
            const struct rank_state *peer = world_find(world, op_peer(rank, op));
            if (!peer || !is_waiter(search, (uint32_t)(peer - world->ranks.at)) ||
                !is_waiter(search, node) || !waits_depends_on_peer(search->waits, rank, op))
                continue;
            blamed[node] = blamed[peer - world->ranks.at] = true;
            search->culprits->waiter = count++ ? NULL : rank;
            search->culprits->message = op;
        }
    }
    for (uint32_t node = 0; node < world->ranks.count; node++)
        if (blamed[node])
            add_culprit(search, node);
    return count;
}

/* If a majority is in a collective and has not run ahead, the rest are taken to have skipped it. */
static bool blame_origins(struct search *search)
{
    struct division division = {0};
    find_lowest_seqs(search);
    array_each (rank, &search->world->ranks)
        search->is_origin[rank - search->world->ranks.at] = is_origin(search, rank);
    const struct collective *skipped = find_skipped(search, true, &division);
    if (skipped && division.entered > skipped->absent && !division.absent_sends) {
        blame_absent(search, skipped);
        return true;
    }
    if (!blame_messages(search))
        return false;
    search->culprits->in_cycle = true;
    return true;
}

void cycle_blame(const struct waits *waits, struct culprits *culprits)
{
    const struct world *world = waits->world;
    auto_free bool *in_cycle = graph_find_cycles(&waits->graph);
    auto_free bool *origins = xcalloc(world->ranks.count, sizeof *origins);
    auto_free uint32_t *lowest_seq = xcalloc(waits->communicators.count, sizeof *lowest_seq);
    struct search search = {waits, world, in_cycle, origins, lowest_seq, culprits};
    /* A library that queues its calls has no message counts. */
    if (!world_library(world)->queues_calls && blame_origins(&search))
        return;
    const struct collective *skipped = find_skipped(&search, false, &(struct division){0});
    if (skipped) {
        blame_absent(&search, skipped);
        return;
    }
    for (uint32_t node = 0; node < world->ranks.count; node++)
        if (is_waiter(&search, node))
            add_culprit(&search, node);
    culprits->in_cycle = culprits->ranks.count;
}
