/* Replays each communicator's queues as far as they can possibly have come.
 *
 * The replay is a graph in which node N stands for "the GPU can have reached call N". Whatever is
 * unknown counts as done: calls older than the snapshot's, members that it lacks, and sends, which
 * may be buffered. The first group that a member cannot get past is what it waits in.
 */
#include "hub/hang/replay.h"

#include "hub/hang/waits.h"
#include "proto/library.h"

#define MAX_COMPARED_GROUP 64 /* a larger group is taken to match */

/* A send or a receive, in the index by which its other side finds it. */
struct message {
    uint32_t queue;
    bool sends;
    int32_t peer;
    uint32_t number, call;
};

/* The members' calls with one sequence number. */
struct slot {
    uint32_t everyone, root; /* the nodes for all members, and for the root, having reached it */
    const struct queued_call *first;
    const struct call_queue *first_queue;
    bool mismatched;
};

/* What is known of a communicator from all its members. */
struct summary {
    uint32_t first_slot, slots; /* slot N is for the sequence number `most` - N */
    uint32_t least, most;       /* of the members' counts of collectives */
    uint8_t flags;              /* of any member's queue */
    bool unlaunched[2];         /* some receive, or some send, has no known peer */
    bool has_messages;          /* some send or receive has a known peer */
    bool all_known;             /* the snapshot has every member's latest calls */
};

struct replay {
    struct world *world;
    struct waits waits; /* for its communicators and their members */
    struct graph graph;
    uint32_t always, never; /* nodes */
    uint32_t *ends;         /* by queue: the node for having got past its last call */
    uint32_t *needs;        /* by call: the node that it cannot end without */
    struct summary *summaries;
    struct {
        struct slot *at;
        size_t count;
    } slots;
    struct {
        struct message *at;
        size_t count;
    } messages;
};

#define each_call(call, world, queue)                                                              \
    for (const struct queued_call *(call) =                                                        \
             (queue)->calls ? (world)->calls.at + (queue)->first_call : NULL;                      \
         (call) && (call) < (world)->calls.at + (queue)->first_call + (queue)->calls; (call)++)

static uint32_t index_of(const struct replay *replay, const struct queued_call *call)
{
    return (uint32_t)(call - replay->world->calls.at);
}

static bool is_collective(const struct world *world, const struct queued_call *call)
{
    return world_call(world, call->call)->shape == SHAPE_COLLECTIVE;
}

static bool is_send(const struct world *world, const struct queued_call *call)
{
    return world_call(world, call->call)->sends != OP_OPAQUE;
}

static struct summary *summary_of(const struct replay *replay, uint32_t queue)
{
    return &replay->summaries[replay->waits.communicator_of[queue]];
}

static int compare_members(const void *a, const void *b, void *world)
{
    const struct call_queue *queues = ((struct world *)world)->queues.at;
    int32_t first = queues[((const struct member *)a)->comm].rank,
            second = queues[((const struct member *)b)->comm].rank;
    return (first > second) - (first < second);
}

/* The member with this rank in the communicator of `queue`, or NULL. */
static const struct member *find_member(const struct replay *replay, uint32_t queue, int32_t rank)
{
    const struct communicator *communicator =
        &replay->waits.communicators.at[replay->waits.communicator_of[queue]];
    const struct member *low = replay->waits.members + communicator->first,
                        *high = low + communicator->count;
    while (low < high) {
        const struct member *middle = low + (high - low) / 2;
        int32_t own = replay->world->queues.at[middle->comm].rank;
        if (own == rank)
            return middle;
        if (own < rank)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

/* A queue that is cut short inside a group may have lost that group's sends or receives. */
static bool shows_open_group(const struct world *world, const struct call_queue *queue)
{
    const struct queued_call *oldest = queue->calls ? &world->calls.at[queue->first_call] : NULL;
    return queue->flags & QUEUE_WHOLE ||
           (oldest && (oldest->starts_group || oldest->state >= NCCL_STATE_LAUNCHED));
}

/* Sorts the members by their ranks in the communicator, and makes its slots. */
static void summarize(struct replay *replay, const struct communicator *communicator,
                      struct summary *summary)
{
    struct member *members = replay->waits.members + communicator->first;
    qsort_r(members, communicator->count, sizeof *members, compare_members, replay->world);
    summary->all_known = communicator->count == communicator->size;
    for (uint32_t i = 0; i < communicator->count; i++) {
        const struct call_queue *queue = &replay->world->queues.at[members[i].comm];
        if (!i || nccl_reached(summary->least, queue->collectives))
            summary->least = queue->collectives;
        if (!i || nccl_reached(queue->collectives, summary->most))
            summary->most = queue->collectives;
        summary->slots = (uint32_t)max64(summary->slots, queue->calls);
        summary->flags |= queue->flags;
        summary->all_known &= shows_open_group(replay->world, queue);
        if (i && replay->world->queues.at[members[i - 1].comm].rank == queue->rank)
            summary->flags |= QUEUE_UNUSABLE;
    }
    summary->first_slot = (uint32_t)replay->slots.count;
    for (uint32_t i = 0; i < summary->slots; i++)
        *array_push(&replay->slots) = (struct slot){
            graph_add_node(&replay->graph,
                           nccl_reached(summary->least, summary->most - i) ? 0 : NEVER_FREE),
            replay->always};
}

static struct slot *find_slot(const struct replay *replay, uint32_t queue, uint32_t seq)
{
    const struct summary *summary = summary_of(replay, queue);
    return summary->most - seq < summary->slots
               ? &replay->slots.at[summary->first_slot + summary->most - seq]
               : NULL;
}

/* Makes node `to` need node `from` as well. */
static void add_need(struct replay *replay, uint32_t from, uint32_t to)
{
    if (from == replay->always || replay->graph.nodes.at[to] == NEVER_FREE)
        return;
    replay->graph.nodes.at[to]++;
    graph_add_edge(&replay->graph, from, to);
}

static bool calls_match(const struct queued_call *a, const struct queued_call *b)
{
    return a->call == b->call && a->peer == b->peer &&
           (a->bytes == b->bytes || !a->bytes || !b->bytes);
}

/* Whether the group of `call` holds, or may hold, a call that matches `wanted`. */
static bool group_may_match(const struct world *world, const struct call_queue *queue,
                            const struct queued_call *call, const struct queued_call *wanted)
{
    const struct queued_call *first = world->calls.at + queue->first_call, *start = call;
    while (!start->starts_group && start > first && call - start < MAX_COMPARED_GROUP)
        start--;
    if (!start->starts_group)
        return true;
    for (call = start; call < first + queue->calls && (call == start || !call->starts_group);
         call++)
        if (calls_match(call, wanted) || call - start >= MAX_COMPARED_GROUP ||
            call->state == NCCL_STATE_GROUPED)
            return true;
    return false;
}

static void index_collective(struct replay *replay, const struct call_queue *queue,
                             const struct queued_call *call, struct slot *slot)
{
    const struct world *world = replay->world;
    add_need(replay, index_of(replay, call), slot->everyone);
    if (call->peer == queue->rank)
        slot->root = index_of(replay, call);
    if (!slot->first) {
        slot->first = call;
        slot->first_queue = queue;
    }
    slot->mismatched |= !calls_match(call, slot->first) &&
                        !group_may_match(world, queue, call, slot->first) &&
                        !group_may_match(world, slot->first_queue, slot->first, call);
}

static void index_calls(struct replay *replay, uint32_t index)
{
    const struct world *world = replay->world;
    const struct call_queue *queue = &world->queues.at[index];
    each_call (call, world, queue) {
        bool sends = is_send(world, call), known = call->peer != ANYONE;
        struct slot *slot = find_slot(replay, index, call->number);
        if (!is_collective(world, call)) {
            *array_push(&replay->messages) = (struct message){
                index, sends, call->peer, known ? call->number : 0, index_of(replay, call)};
            summary_of(replay, index)->unlaunched[sends] |= !known;
            summary_of(replay, index)->has_messages |= known;
        } else if (slot) {
            index_collective(replay, queue, call, slot);
        }
    }
}

static int compare_messages(const void *a, const void *b)
{
    const struct message *first = a, *second = b;
    int64_t differences[] = {(int64_t)first->queue - second->queue, first->sends - second->sends,
                             (int64_t)first->peer - second->peer,
                             (int64_t)first->number - second->number,
                             (int64_t)first->call - second->call};
    for (size_t i = 0; i < COUNT(differences); i++)
        if (differences[i])
            return differences[i] < 0 ? -1 : 1;
    return 0;
}

/* The position in the index of the first message that is not before `key`. */
static size_t find_message(const struct replay *replay, const struct message *key)
{
    size_t low = 0;
    for (size_t high = replay->messages.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (compare_messages(&replay->messages.at[middle], key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The message at a position, if it has the key's queue, direction and peer; else NULL. */
static const struct message *message_like(const struct replay *replay, size_t position,
                                          const struct message *key)
{
    const struct message *found =
        position < replay->messages.count ? &replay->messages.at[position] : NULL;
    return found && found->queue == key->queue && found->sends == key->sends &&
                   found->peer == key->peer
               ? found
               : NULL;
}

/* A communicator's first sends and receives connect on the host. Their peers are unknown, but
 * some member must make the opposite call. */
static uint32_t connection_need(const struct replay *replay, uint32_t index,
                                const struct queued_call *call)
{
    const struct world *world = replay->world;
    const struct summary *summary = summary_of(replay, index);
    return call->state == NCCL_STATE_ON_HOST && summary->all_known && !summary->has_messages &&
                   !summary->unlaunched[!is_send(world, call)]
               ? replay->never
               : replay->always;
}

/* The node for the peer having reached the other side of a send or a receive. */
static uint32_t message_need(const struct replay *replay, uint32_t index,
                             const struct queued_call *call)
{
    const struct world *world = replay->world;
    const struct member *peer = find_member(replay, index, call->peer);
    if (call->peer == ANYONE)
        return connection_need(replay, index, call);
    if (!peer)
        return replay->always;
    struct message key = {peer->comm, !is_send(world, call), world->queues.at[index].rank,
                          call->number};
    size_t position = find_message(replay, &key);
    const struct message *found = message_like(replay, position, &key),
                         *before = message_like(replay, position - 1, &key);
    if (found)
        return found->number == call->number ? found->call : replay->always;
    if (before ? nccl_reached(before->number, call->number)
               : !(world->queues.at[peer->comm].flags & QUEUE_WHOLE))
        return replay->always;
    key = (struct message){key.queue, key.sends, ANYONE};
    found = message_like(replay, find_message(replay, &key), &key);
    return found ? found->call : replay->never;
}

static uint32_t collective_need(const struct replay *replay, uint32_t index,
                                const struct queued_call *call)
{
    const struct slot *slot = find_slot(replay, index, call->number);
    enum needs needs = world_call(replay->world, call->call)->needs;
    bool is_root = call->peer == replay->world->queues.at[index].rank;
    if (!slot)
        return replay->always;
    if (slot->mismatched && !(summary_of(replay, index)->flags & QUEUE_INEXACT))
        return replay->never;
    if (needs == NEEDS_ALL || (needs == ROOT_NEEDS_ALL && is_root))
        return slot->everyone;
    const struct member *root =
        needs == NEEDS_ROOT && !is_root ? find_member(replay, index, call->peer) : NULL;
    return !root ? replay->always
           : nccl_reached(replay->world->queues.at[root->comm].collectives, call->number)
               ? slot->root
               : replay->never;
}

static bool is_held(const struct queued_call *call)
{
    return call->state == NCCL_STATE_QUEUED || call->state == NCCL_STATE_GROUPED;
}

/* One past the last call of the group that begins with `call`. */
static const struct queued_call *
group_end(const struct world *world, const struct call_queue *queue, const struct queued_call *call)
{
    while (++call < world->calls.at + queue->first_call + queue->calls && !call->starts_group)
        continue;
    return call;
}

/* Links a member's groups in their order. What the GPU is known to have started needs nothing, and
 * nor do the calls of a member that has left, except that a dead one never ends what it had not. */
static void link_groups(struct replay *replay, struct member member)
{
    const struct world *world = replay->world;
    const struct call_queue *queue = &world->queues.at[member.comm];
    bool left = queue->flags & QUEUE_CLOSED || world->ranks.at[member.rank].state == PROCESS_GONE;
    bool killed = rank_is_dead(&world->ranks.at[member.rank]) && !(queue->flags & QUEUE_CLOSED);
    const struct queued_call *started = NULL, *end = NULL;
    uint32_t first = 0, next = 0;
    replay->ends[member.comm] = graph_add_node(&replay->graph, 0);
    each_call (call, world, queue) {
        started = call->state >= NCCL_STATE_RUNNING ? call : started;
    }
    each_call (call, world, queue) {
        uint32_t own = index_of(replay, call);
        if (!end || call == end) {
            end = group_end(world, queue, call);
            first = own;
            next = index_of(replay, end);
            next = next < queue->first_call + queue->calls ? next : replay->ends[member.comm];
        } else {
            add_need(replay, first, own);
        }
        replay->needs[own] = is_collective(world, call) ? collective_need(replay, member.comm, call)
                                                        : message_need(replay, member.comm, call);
        bool buffered = is_send(world, call) && call->state != NCCL_STATE_RUNNING &&
                        call->state != NCCL_STATE_ON_HOST;
        if (buffered || call->state == NCCL_STATE_DONE)
            replay->needs[own] = replay->always;
        if (killed && (call->state == NCCL_STATE_RUNNING || is_held(call)))
            add_need(replay, replay->never, own);
        if (left || (started && end <= started))
            continue;
        if (is_held(call) && !(started && index_of(replay, started) >= first))
            add_need(replay, replay->never, first);
        add_need(replay, own, next);
        add_need(replay, call->state == NCCL_STATE_RUNNING ? replay->never : replay->needs[own],
                 next);
    }
}

static bool is_stuck(const struct replay *replay, uint32_t node)
{
    return graph_is_stuck(&replay->graph, node);
}

/* Where a member stands in its queue. */
struct position {
    const struct queued_call *group, *end; /* its current group, or NULL if it is past them all */
    bool held;                             /* the group has not started */
    int priority; /* of following this wait, among the rank's; 0 if it does not wait */
};

/* Calls whose wait holds up the rank's other communicators too: NCCL requires collectives to be
 * issued in one order on all ranks, and a thread that is inside NCCL can make no other call. */
enum { WAIT_MESSAGE = 1, WAIT_COLLECTIVE, WAIT_ON_HOST, WAIT_MISMATCH };

static bool is_pending(const struct replay *replay, const struct queued_call *call)
{
    return call->state == NCCL_STATE_RUNNING ||
           is_stuck(replay, replay->needs[index_of(replay, call)]);
}

static struct position find_position(const struct replay *replay, uint32_t index)
{
    const struct world *world = replay->world;
    const struct call_queue *queue = &world->queues.at[index];
    struct position position = {0};
    if (!is_stuck(replay, replay->ends[index]))
        return position;
    each_call (call, world, queue) {
        if (position.group && !call->starts_group)
            continue;
        bool reached = !is_stuck(replay, index_of(replay, call));
        if (!reached && position.priority)
            break;
        position = (struct position){call, group_end(world, queue, call), !reached};
        if (!reached)
            break;
        for (const struct queued_call *own = call; own < position.end; own++) {
            const struct slot *slot =
                is_collective(world, own) ? find_slot(replay, index, own->number) : NULL;
            int priority = slot && slot->mismatched           ? WAIT_MISMATCH
                           : own->state == NCCL_STATE_ON_HOST ? WAIT_ON_HOST
                           : is_collective(world, own)        ? WAIT_COLLECTIVE
                                                              : WAIT_MESSAGE;
            if (is_pending(replay, own) && priority > position.priority)
                position.priority = priority;
        }
    }
    return position;
}

/* Sets the last collective that the member has reached, and the arguments of mismatched ones. */
static void fill_comm(struct replay *replay, uint32_t index)
{
    const struct world *world = replay->world;
    const struct call_queue *queue = &world->queues.at[index];
    struct page_comm *comm = &world->comms.at[index];
    each_call (call, world, queue) {
        if (!is_collective(world, call))
            continue;
        if (is_stuck(replay, index_of(replay, call))) {
            comm->last_seq = call->number - 1;
            break;
        }
        const struct slot *slot = find_slot(replay, index, call->number);
        comm->history[call->number % PAGE_HISTORY] =
            slot && slot->mismatched
                ? (struct page_collective){call->peer,
                                           call->bytes < UINT32_MAX ? (uint32_t)call->bytes
                                                                    : UINT32_MAX,
                                           call->call}
                : (struct page_collective){0};
    }
}

static void add_op(struct replay *replay, struct rank_state *rank, uint32_t index,
                   const struct queued_call *call)
{
    struct world *world = replay->world;
    const struct member *peer = find_member(replay, index, call->peer);
    struct page_op op = {peer ? world->ranks.at[peer->rank].rank : ANYONE, ANYONE,
                         .comm = (uint16_t)(index - rank->first_comm), .call = call->call};
    if (is_collective(world, call)) {
        op.kind = OP_COLLECTIVE;
        op.tag = 1;
        op.seq = call->number;
    } else {
        op.kind = is_send(world, call) ? OP_SEND : OP_RECEIVE;
        op.seq = (peer || call->peer == ANYONE) &&
                 !is_stuck(replay, replay->needs[index_of(replay, call)]);
    }
    *array_push(&world->ops) = op;
    rank->call = rank->waits ? rank->call : call->call;
    rank->waits++;
    rank->ops++;
}

/* A rank can wait on many communicators at once. It is given the one wait that explains most. */
static void fill_rank(struct replay *replay, struct rank_state *rank)
{
    struct world *world = replay->world;
    struct position positions[NCCL_COMMS], *chosen = NULL;
    for (uint32_t i = 0; i < rank->comms; i++) {
        struct position *own = &positions[i];
        *own = find_position(replay, rank->first_comm + i);
        fill_comm(replay, rank->first_comm + i);
        if (own->priority && (!chosen || own->priority > chosen->priority ||
                              (own->priority == chosen->priority &&
                               nccl_reached(chosen->group->order, own->group->order))))
            chosen = own;
    }
    for (uint32_t i = 0; i < rank->comms; i++) {
        const struct position *own = &positions[i];
        struct call_queue *queue = &world->queues.at[rank->first_comm + i];
        bool behind = chosen && chosen->priority > WAIT_MESSAGE && !own->priority &&
                      !(rank->flags & RANK_IO) &&
                      (!own->held || nccl_reached(own->group->order, chosen->group->order));
        queue->independent = rank->state != PROCESS_GONE && own != chosen && !behind;
        rank->held |= !chosen && own->held && own->group->state == NCCL_STATE_QUEUED;
    }
    if (!chosen)
        return;
    uint32_t index = rank->first_comm + (uint32_t)(chosen - positions);
    rank->first_op = (uint32_t)world->ops.count;
    /* A mismatched collective can end with wrong data. A rank that does I/O may be past it. */
    bool may_be_past = chosen->priority == WAIT_MISMATCH && rank->flags & RANK_IO &&
                       chosen->group->state == NCCL_STATE_LAUNCHED;
    rank->flags |= RANK_INSIDE;
    if (may_be_past || summary_of(replay, index)->flags & QUEUE_INEXACT)
        rank->flags |= RANK_INEXACT;
    for (const struct queued_call *call = chosen->group;
         call < chosen->end && rank->waits < PAGE_HANDLES; call++)
        if (is_pending(replay, call))
            add_op(replay, rank, index, call);
}

/* A member that has closed a communicator on which others wait has finished, as far as they are
 * concerned. */
static void mark_finished(struct replay *replay)
{
    struct world *world = replay->world;
    auto_free bool *awaited = xcalloc(replay->waits.communicators.count, sizeof *awaited);
    const uint32_t *communicator_of = replay->waits.communicator_of;
    array_each (rank, &world->ranks)
        if (rank->waits)
            awaited[communicator_of[rank->first_comm + world->ops.at[rank->first_op].comm]] = true;
    array_each (rank, &world->ranks) {
        for (uint32_t i = rank->first_comm; i < rank->first_comm + rank->comms; i++) {
            struct call_queue *queue = &world->queues.at[i];
            if (queue->flags & QUEUE_CLOSED && awaited[communicator_of[i]] && !rank->waits) {
                queue->independent = false;
                rank->phase = PHASE_DONE;
            }
        }
    }
}

/* Makes `comms` parallel to `queues`, and groups them by communicator. */
static void open_members(struct replay *replay)
{
    struct world *world = replay->world;
    world->comms.count = world->ops.count = 0;
    array_each (queue, &world->queues)
        *array_push(&world->comms) = (struct page_comm){queue->id, queue->size, queue->collectives};
    array_each (rank, &world->ranks) {
        rank->first_comm = rank->first_queue;
        rank->comms = (uint16_t)min64(rank->queues, NCCL_COMMS);
        rank->first_op = rank->waits = rank->ops = rank->peers = 0;
        rank->flags &= (uint8_t) ~(RANK_INSIDE | RANK_POLLING);
    }
    waits_open(&replay->waits, world);
}

void replay_queues(struct world *world)
{
    struct replay replay = {world};
    if (!world_library(world)->queues_calls)
        return;
    open_members(&replay);
    const struct waits *waits = &replay.waits;
    auto_free uint32_t *ends = replay.ends = xcalloc(world->queues.count, sizeof *ends);
    auto_free uint32_t *needs = replay.needs = xcalloc(world->calls.count, sizeof *needs);
    auto_free struct summary *summaries = replay.summaries =
        xcalloc(waits->communicators.count, sizeof *summaries);
    for (size_t i = 0; i <= world->calls.count; i++)
        replay.always = graph_add_node(&replay.graph, 0);
    replay.never = graph_add_node(&replay.graph, NEVER_FREE);
    for (size_t i = 0; i < waits->communicators.count; i++) {
        summarize(&replay, &waits->communicators.at[i], &summaries[i]);
        each_member (member, waits, &waits->communicators.at[i]) {
            if (summaries[i].flags & QUEUE_UNUSABLE)
                world->queues.at[member->comm].calls = 0;
            index_calls(&replay, member->comm);
        }
    }
    array_sort(&replay.messages, compare_messages);
    array_each (communicator, &waits->communicators) {
        each_member (member, waits, communicator) {
            link_groups(&replay, *member);
        }
    }
    graph_solve(&replay.graph);
    array_each (rank, &world->ranks)
        fill_rank(&replay, rank);
    mark_finished(&replay);
    waits_free(&replay.waits);
    graph_free(&replay.graph);
    free(replay.slots.at);
    free(replay.messages.at);
}
