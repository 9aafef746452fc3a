/* The sentences of hang findings. */
#include "hub/hang/format.h"

#include "base/text.h"
#include "proto/library.h"

#define MAX_LISTED 3 /* a longer cycle is described by its first rank */

static const char *verb(const struct ranges *ranks, const char *one, const char *many)
{
    return text_plural(ranges_size(ranks), one, many);
}

static void write_ranks(const struct ranges *ranks, struct buf *out)
{
    buf_printf(out, "%s %s", verb(ranks, "rank", "ranks"), ranges_label(ranks).text);
}

void hang_format_ranks(const struct world *world, const struct ranges *ranks, struct names *nodes,
                       struct buf *out)
{
    uint32_t last = UINT32_MAX;
    bool nameless = false;
    array_each (rank, &world->ranks) {
        if (!ranges_has(ranks, (uint32_t)rank->rank))
            continue;
        nameless |= rank->flags & RANK_NAMELESS;
        if (rank->node != last && rank->node < world->nodes.count)
            names_add(nodes, world->nodes.at[last = rank->node]);
    }
    auto_free char *list = hostlist_fold(nodes);
    if (nameless)
        buf_puts(out, verb(ranks, "a process", "processes"));
    else
        write_ranks(ranks, out);
    if (nodes->count)
        buf_printf(out, " on %.200s", list);
}

static void write_collective(const struct world *world, uint8_t call, uint32_t number,
                             uint32_t size, struct buf *out)
{
    static const char *const holders[] = {"a communicator of", "a file shared by", "a window of"};
    buf_printf(out, "%s number %u on %s %u", world_call(world, call)->name, number,
               holders[world_call(world, call)->on], size);
}

static void write_call(const struct world *world, const struct rank_state *rank, struct buf *out)
{
    const struct page_op *op = NULL;
    each_wait (each, world, rank) {
        op = !op || (op->kind != OP_RECEIVE && op->kind != OP_COLLECTIVE && each->kind != OP_OPAQUE)
                 ? each
                 : op;
    }
    if (!op || op->kind == OP_OPAQUE || op->call != rank->call)
        buf_puts(out, world_call(world, rank->call)->name);
    if (!op || op->kind == OP_OPAQUE)
        return;
    buf_puts(out, op->call != rank->call ? " for " : "");
    if (op->kind == OP_COLLECTIVE) {
        write_collective(world, op->call, op->seq,
                         world->comms.at[rank->first_comm + op->comm].size, out);
        return;
    }
    if (op->peer == ANYONE && world_library(world)->queues_calls) { /* its peer is unknown */
        buf_puts(out, world_call(world, op->call)->name);
        return;
    }
    buf_printf(out, "%s %s ", world_call(world, op->call)->name,
               op->kind == OP_RECEIVE ? "from" : "to");
    buf_printf(out, op->peer == ANYONE ? "any rank" : "rank %d", op_peer(rank, op));
    if (op->tag != ANYONE)
        buf_printf(out, " (tag %d)", op->tag);
}

void hang_format_place(const struct world *world, const struct rank_state *rank, struct buf *out)
{
    static const char *const states[PROCESS_KINDS] = {
        "computing", "asleep", "stopped by a signal", "under a debugger", "blocked in the kernel",
        "gone"};
    const struct library *library = world_library(world);
    if (!rank) {
        buf_puts(out, "not reported by its node");
    } else if (rank->state == PROCESS_GONE || rank->phase == PHASE_DONE) {
        buf_puts(out, !rank_is_dead(rank)          ? library->finished
                      : rank->phase == PHASE_ABORT ? library->aborted
                                                   : library->dead);
    } else if (rank_is_waiting(rank)) {
        buf_puts(out, rank->flags & RANK_INSIDE ? "in " : "polling with ");
        write_call(world, rank, out);
    } else if (rank_is_moving(rank) && rank->state <= PROCESS_SLEEP) {
        buf_printf(out, "still completing other %s calls", library->name);
    } else if (rank->held && rank->state <= PROCESS_SLEEP) {
        buf_puts(out, "held on the GPU, which has not started the queued call");
    } else {
        buf_puts(out, rank->flags & RANK_IO && rank->state == PROCESS_WORK ? "doing I/O"
                                                                           : states[rank->state]);
        if (rank->flags & RANK_INSIDE)
            buf_printf(out, " inside %s", world_call(world, rank->call)->name);
        else if (!(rank->flags & RANK_UNTRACKED))
            buf_printf(out, " %s", library->outside);
    }
}

/* Writes "is in...", "are asleep", or "are in several places; rank 3 is...". */
static void write_places(const struct world *world, const struct ranges *ranks, struct buf *out)
{
    const struct rank_state *first = world_find(world, ranks->at[0].first);
    bool alike = true;
    array_each (rank, &world->ranks)
        if (first && ranges_has(ranks, (uint32_t)rank->rank))
            alike &= rank->state == first->state && rank->held == first->held &&
                     rank_is_waiting(rank) == rank_is_waiting(first) &&
                     (!rank_is_waiting(rank) || rank->call == first->call);
    if (alike)
        buf_puts(out, verb(ranks, " is ", " are "));
    else
        buf_printf(out, " are in several places; rank %d is ", first->rank);
    hang_format_place(world, first, out);
}

static void write_arguments(const struct world *world, const struct page_collective *arguments,
                            const struct page_collective *other, struct buf *out)
{
    static const char *const ops[] = {"MAX", "MIN", "SUM",  "PROD", "LAND",   "BAND",
                                      "LOR", "BOR", "LXOR", "BXOR", "MINLOC", "MAXLOC"};
    buf_puts(out, world_call(world, arguments->call)->name);
    if (arguments->call != other->call)
        return;
    if (arguments->root != other->root)
        buf_printf(out, " with root %d", arguments->root);
    if (arguments->op != other->op && arguments->op && arguments->op <= COUNT(ops))
        buf_printf(out, " with MPI_%s", ops[arguments->op - 1]);
    if (arguments->bytes != other->bytes)
        buf_printf(out, " of %u bytes", arguments->bytes);
}

static void explain_mismatch(const struct waits *waits, const struct culprits *culprits,
                             struct buf *out)
{
    const struct communicator *communicator =
        &waits->communicators.at[culprits->mismatch->communicator];
    auto_ranges struct ranges others = {0}, odd = {0};
    auto_names struct names nodes = {0};
    uint32_t waited = 0;
    each_member (member, waits, communicator) {
        const struct rank_state *rank = &waits->world->ranks.at[member->rank];
        const struct page_collective *arguments =
            waits_arguments(waits, *member, culprits->mismatch);
        if (arguments)
            ranges_add(collective_arguments_match(arguments, culprits->usual) ? &others : &odd,
                       (uint32_t)rank->rank, (uint32_t)rank->rank);
        waited = rank_is_waiting(rank) && rank->still > waited ? rank->still : waited;
    }
    hang_format_ranks(waits->world, &odd, &nodes, out);
    buf_puts(out, " called ");
    write_arguments(waits->world, culprits->theirs, culprits->usual, out);
    buf_puts(out, " where ");
    write_ranks(&others, out);
    buf_puts(out, " called ");
    write_arguments(waits->world, culprits->usual, culprits->theirs, out);
    buf_printf(out, ", as collective number %u on a communicator of %u; they have waited %s",
               culprits->mismatch->number, communicator->size,
               text_duration(waited / SECOND * SECOND).text);
}

/* The collective with most waiters, of those that a culprit belongs to but does not wait in. */
static const struct collective *find_main_collective(const struct waits *waits,
                                                     const struct ranges *culprits)
{
    const struct collective *best = NULL;
    array_each (collective, &waits->collectives) {
        const struct communicator *communicator =
            &waits->communicators.at[collective->communicator];
        bool concerns = !culprits->count || communicator->count < communicator->size;
        if (best && best->waiters >= collective->waiters)
            continue;
        each_member (member, waits, communicator) {
            const struct rank_state *rank = &waits->world->ranks.at[member->rank];
            concerns |=
                (!waits_has_entered(waits, *member, collective) || rank->state > PROCESS_SLEEP) &&
                ranges_has(culprits, (uint32_t)rank->rank);
        }
        best = concerns ? collective : best;
    }
    return best;
}

/* True if it has named the culprits as those who have not entered. */
static bool explain_collective(const struct waits *waits, const struct collective *collective,
                               const struct ranges *culprits, struct buf *out)
{
    const struct world *world = waits->world;
    const struct communicator *communicator = &waits->communicators.at[collective->communicator];
    auto_ranges struct ranges inside = {0}, absent = {0};
    auto_names struct names nodes = {0};
    uint32_t waited = UINT32_MAX;
    each_member (member, waits, communicator) {
        const struct rank_state *rank = &world->ranks.at[member->rank];
        bool here = false;
        each_wait (op, world, rank) {
            here |= rank_is_waiting(rank) && waits_collective_of(waits, rank, op) == collective;
        }
        if (here || !waits_has_entered(waits, *member, collective))
            ranges_add(here ? &inside : &absent, (uint32_t)rank->rank, (uint32_t)rank->rank);
        waited = here && rank->still < waited ? rank->still : waited;
    }
    write_ranks(&inside, out);
    buf_printf(out, " %s waited %s in ", verb(&inside, "has", "have"),
               text_duration(waited / SECOND * SECOND).text);
    write_collective(world, collective->call, collective->number, communicator->size, out);
    if (!absent.count)
        return false;
    buf_puts(out, "; ");
    hang_format_ranks(world, &absent, &nodes, out);
    buf_printf(out, " %s not entered it", verb(&absent, "has", "have"));
    return ranges_equal(&absent, culprits);
}

static void explain_messages(const struct waits *waits, const struct culprits *culprits,
                             struct buf *out)
{
    const struct world *world = waits->world;
    const struct rank_state *first = NULL;
    bool lists_cycle = culprits->in_cycle && ranges_size(&culprits->ranks) <= MAX_LISTED;
    size_t others = 0;
    array_each (rank, &world->ranks) {
        if (!rank_is_waiting(rank))
            continue;
        bool is_culprit = ranges_has(&culprits->ranks, (uint32_t)rank->rank);
        others += !is_culprit;
        first = !first && is_culprit == culprits->in_cycle ? rank : first;
    }
    if (!first)
        return;
    buf_printf(out, "rank %d has waited %s ", first->rank,
               text_duration(first->still / SECOND * SECOND).text);
    hang_format_place(world, first, out);
    others -= !culprits->in_cycle;
    array_each (rank, &world->ranks) {
        if (!lists_cycle || rank == first || !ranges_has(&culprits->ranks, (uint32_t)rank->rank))
            continue;
        buf_printf(out, ", rank %d is ", rank->rank);
        hang_format_place(world, rank, out);
    }
    if (others)
        buf_printf(out, ", and %zu other %s too", others,
                   text_plural(others, "rank waits", "ranks wait"));
}

static bool is_absent(const struct waits *waits, const struct rank_state *rank,
                      const struct collective *collective)
{
    for (uint32_t comm = rank->first_comm; comm < rank->first_comm + rank->comms; comm++)
        if (waits->communicator_of[comm] == collective->communicator)
            return !waits_has_entered(waits, (struct member){.comm = comm}, collective);
    return false;
}

static void explain_unmatched(const struct waits *waits, const struct culprits *culprits,
                              struct buf *out)
{
    const struct world *world = waits->world;
    const struct rank_state *waiter = culprits->waiter,
                            *peer = world_find(world, op_peer(waiter, culprits->message));
    struct range own = {(uint32_t)peer->rank, (uint32_t)peer->rank};
    auto_names struct names nodes = {0};
    buf_printf(out, "rank %d has waited %s ", waiter->rank,
               text_duration(waiter->still / SECOND * SECOND).text);
    hang_format_place(world, waiter, out);
    buf_puts(out, "; ");
    hang_format_ranks(world, &(struct ranges){&own, 1}, &nodes, out);
    buf_printf(out, " %s, and is ",
               culprits->message->kind != OP_RECEIVE ? "has posted no matching receive"
               : waits_lacks_match(waits, waiter, culprits->message)
                   ? "has sent no matching message"
                   : "may have sent only other messages");
    hang_format_place(world, peer, out);
    const struct collective *collective =
        peer->waits == 1 ? waits_collective_of(waits, peer, &world->ops.at[peer->first_op]) : NULL;
    if (collective && is_absent(waits, waiter, collective))
        buf_printf(out, ", which rank %d has not entered", waiter->rank);
}

void hang_format_explain(const struct waits *waits, const struct culprits *culprits,
                         struct buf *out)
{
    const struct ranges *ranks = &culprits->ranks;
    auto_names struct names nodes = {0};
    if (culprits->mismatch) {
        explain_mismatch(waits, culprits, out);
        return;
    }
    if (culprits->waiter) {
        explain_unmatched(waits, culprits, out);
        return;
    }
    if (culprits->in_cycle) {
        hang_format_ranks(waits->world, ranks, &nodes, out);
        buf_puts(out, verb(ranks, " waits for what nobody will do: ", " wait for each other: "));
        explain_messages(waits, culprits, out);
        return;
    }
    const struct collective *collective = find_main_collective(waits, ranks);
    bool named = collective && explain_collective(waits, collective, ranks, out);
    if (!collective)
        explain_messages(waits, culprits, out);
    if (!ranks->count)
        return;
    buf_puts(out, named ? ", and" : out->length ? "; " : "");
    if (!named)
        hang_format_ranks(waits->world, ranks, &nodes, out);
    write_places(waits->world, ranks, out);
}
