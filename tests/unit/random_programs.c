#include "random_programs.h"

#include "node/ranks/page_reader.h"
#include "support.h"

#define STEPS 40
#define MAX_OPS 1024
#define STILL (10 * MINUTE)

/* A rank's communicators. HALVES and PARITY each hold half of the ranks. */
enum { WORLD, COPY, PARITY, HALVES, ASIDE, COMMS };

/* One call. Without a kind it waits for all requests, in the way of its `call`. */
struct operation {
    struct page_op op;
    bool blocks, large;
    bool posted, matched, counted;
    struct page_op sender; /* of a matched receive: the peer and tag of its message */
};

static struct process {
    struct operation ops[MAX_OPS];
    int count, next;
    struct page page;
} processes[MAX_PROGRAM_RANKS];

static int size;

static int roll(int sides)
{
    return (int)random_below((uint32_t)sides);
}

static int group_of(int comm, int rank)
{
    return comm == PARITY ? rank % 2 : comm == HALVES && rank < size / 2;
}

static bool are_together(int comm, int a, int b)
{
    return group_of(comm, a) == group_of(comm, b);
}

/* Writing the program */

struct step {
    int comm, tag, size, members[MAX_PROGRAM_RANKS];
    bool large;
};

static void add(int rank, struct page_op op, bool blocks, bool large)
{
    processes[rank].ops[processes[rank].count++] = (struct operation){op, blocks, large};
}

static void add_send(const struct step *step, int from, int to, int way)
{
    static const uint8_t calls[] = {CALL_Send, CALL_Ssend, CALL_Isend, CALL_Issend};
    uint8_t kind = way % 2 ? OP_SYNC_SEND : step->large ? OP_SEND : OP_SMALL_SEND;
    add(from, (struct page_op){to, step->tag, 0, (uint16_t)step->comm, kind, calls[way]}, way < 2,
        step->large);
}

static void add_receive(const struct step *step, int to, int from, int way)
{
    static const uint8_t calls[] = {CALL_Irecv, CALL_Probe, CALL_Iprobe, CALL_Recv};
    add(to, (struct page_op){from, step->tag, 0, (uint16_t)step->comm, OP_RECEIVE, calls[way]}, way,
        false);
}

static void add_collective(const struct step *step, int rank, uint8_t call, int root, bool blocks)
{
    add(rank, (struct page_op){root, 1, 0, (uint16_t)step->comm, OP_COLLECTIVE, call}, blocks,
        step->large);
}

static void add_step(const struct step *step)
{
    static const uint8_t collectives[] = {CALL_Barrier,    CALL_Ibarrier,  CALL_Bcast,  CALL_Ibcast,
                                          CALL_Iallreduce, CALL_Allreduce, CALL_Reduce, CALL_Gather,
                                          CALL_Alltoall,   CALL_Scatter};
    int kind = roll(9), first = roll(step->size), by = 1 + roll(step->size - 1);
    int one = step->members[first], send = roll(4), receive = roll(4);
    uint8_t call = collectives[roll(COUNT(collectives))];
    if (kind < 2) {
        add_send(step, one, step->members[(first + by) % step->size], send);
        add_receive(step, step->members[(first + by) % step->size], roll(4) ? one : ANYONE,
                    receive);
    }
    for (int i = 0; kind >= 2 && i < step->size; i++) {
        int rank = step->members[i];
        if (kind == 2 && rank != one) {
            add_send(step, rank, one, send);
            add_receive(step, one, ANYONE, 1 + receive % 3);
        } else if (kind == 3 || kind == 4) {
            add_receive(step, rank, step->members[(i + step->size - by) % step->size], 0);
            add_send(step, rank, step->members[(i + by) % step->size], send);
        } else if (kind > 4) {
            add_collective(step, rank, call, call_rows[call].root ? one : ANYONE,
                           !call_rows[call].request);
        }
    }
}

static void add_fault(enum fault fault, int culprit)
{
    struct step step = {fault >= SKIPS_ALLREDUCE ? ASIDE : WORLD, STEPS + 1};
    int peer = (culprit + 1) % size;
    if (fault == DROPS_SEND)
        add_receive(&step, peer, culprit, 3);
    else if (fault <= WRONG_SOURCE)
        add_send(&step, peer, culprit, 1);
    step.tag += fault == WRONG_TAG;
    if (fault == WRONG_TAG || fault == WRONG_SOURCE)
        add_receive(&step, culprit, (peer + (fault == WRONG_SOURCE)) % size, 3);
    for (int rank = 0; rank < size && (fault == SKIPS_ALLREDUCE || fault == ENTERS_BARRIER); rank++)
        if (rank != culprit || fault == ENTERS_BARRIER)
            add_collective(&step, rank, rank == culprit ? CALL_Barrier : CALL_Allreduce, ANYONE,
                           true);
    if (fault == COMPUTES)
        add(culprit, (struct page_op){0}, true, false);
}

static void damage(struct process *process, enum fault fault)
{
    struct operation *hit;
    do
        hit = &process->ops[roll(process->count)];
    while (!hit->op.kind);
    if (fault == DROPS_ANY)
        memmove(hit, hit + 1, (size_t)(process->ops + --process->count - hit) * sizeof *hit);
    else if (hit->op.kind == OP_COLLECTIVE)
        hit->op.call = hit->op.call == CALL_Allgather ? CALL_Barrier : CALL_Allgather;
    else
        hit->op.tag += STEPS + roll(PAGE_BUCKETS);
}

static void write_program(enum fault fault, int culprit)
{
    static const uint8_t waits[] = {CALL_Waitall, CALL_Testall, CALL_Wait, CALL_Waitany, CALL_Test};
    for (int number = 0, moment = roll(STEPS); number < STEPS; number++) {
        int comm = roll(ASIDE);
        bool large = !roll(4);
        if (number == moment)
            add_fault(fault, culprit);
        for (int group = 0; group <= (comm >= PARITY); group++) {
            struct step step = {comm, number + 1, .large = large};
            for (int rank = 0; rank < size; rank++)
                if (group_of(comm, rank) == group)
                    step.members[step.size++] = rank;
            if (step.size > 1)
                add_step(&step);
        }
        for (int rank = 0; rank < size; rank++)
            if (!roll(3) || number == STEPS - 1)
                add(rank, (struct page_op){.call = waits[roll(COUNT(waits))]}, true, false);
    }
    if (fault == DROPS_ANY || fault == ALTERS_ANY)
        damage(&processes[culprit], fault);
    for (int rank = 0; rank < size; rank++)
        add_collective(&(struct step){WORLD}, rank, CALL_Barrier, ANYONE, true);
}

/* Running it */

static void count_message(int rank, struct page_op op, bool sent)
{
    struct page *page = &processes[rank].page;
    struct page_peer *peer = &page->peers[op.peer];
    peer->key = op.peer + 1;
    (sent ? peer->sent : peer->got)[page_bucket(page->comms[op.comm].id, op.tag)]++;
}

static bool try_match(int from, struct operation *send, int to, struct operation *receive)
{
    if (!send->posted || !receive->posted || send->matched || receive->matched ||
        receive->op.kind != OP_RECEIVE || !call_rows[send->op.call].peer || send->op.peer != to ||
        (receive->op.peer != from && receive->op.peer != ANYONE) ||
        send->op.tag != receive->op.tag || send->op.comm != receive->op.comm)
        return false;
    receive->sender = (struct page_op){from, send->op.tag, .comm = send->op.comm};
    return send->matched = receive->matched = true;
}

static void post(int rank, struct operation *own)
{
    own->posted = true;
    if (own->op.kind == OP_COLLECTIVE) {
        struct page_comm *comm = &processes[rank].page.comms[own->op.comm];
        own->op.seq = ++comm->last_seq;
        comm->history[own->op.seq % PAGE_HISTORY] =
            (struct page_collective){own->op.peer, own->large, own->op.call};
        return;
    }
    if (call_rows[own->op.call].peer)
        count_message(rank, own->op, true);
    for (int peer = 0; peer < size && own->op.kind; peer++)
        for (struct operation *other = processes[peer].ops; other->posted; other++)
            if (try_match(rank, own, peer, other) || try_match(peer, other, rank, own))
                return;
}

static bool has_joined(int rank, const struct operation *own)
{
    for (const struct operation *other = processes[rank].ops; other->posted; other++)
        if (other->op.seq == own->op.seq && other->op.comm == own->op.comm)
            return other->op.call == own->op.call && other->op.peer == own->op.peer &&
                   other->large == own->large;
    return false;
}

static bool is_complete(int rank, const struct operation *own)
{
    if (own->op.kind != OP_COLLECTIVE)
        return own->matched || own->op.kind == OP_SMALL_SEND;
    enum needs needs = call_rows[own->op.call].needs;
    for (int peer = 0; peer < size; peer++) {
        bool needed =
            needs == NEEDS_ALL || own->large || (needs == NEEDS_ROOT ? peer : rank) == own->op.peer;
        if (needed && are_together(own->op.comm, rank, peer) && !has_joined(peer, own))
            return false;
    }
    return true;
}

static void finish(int rank, struct operation *own)
{
    own->counted = true;
    if (own->op.kind == OP_RECEIVE)
        count_message(rank, own->sender, false);
}

/* MPI_Wait and MPI_Test take the requests in order, and the calls for all finish none before the
 * last is complete. */
static bool try_wait(int rank, const struct operation *wait)
{
    uint8_t call = wait->op.call;
    bool all = true, at_once = call == CALL_Waitall || call == CALL_Testall;
    for (struct operation *own = processes[rank].ops; own < wait; own++)
        all &= own->counted || is_complete(rank, own);
    for (struct operation *own = processes[rank].ops; own < wait && (all || !at_once); own++) {
        if (!own->counted && is_complete(rank, own))
            finish(rank, own);
        else if (!own->counted && call != CALL_Waitany)
            break;
    }
    return all && call;
}

static bool advance(int rank)
{
    struct process *process = &processes[rank];
    struct operation *own = &process->ops[process->next];
    if (process->next == process->count)
        return false;
    if (!own->posted) {
        post(rank, own);
        return true;
    }
    if (own->blocks && !(own->op.kind ? is_complete(rank, own) : try_wait(rank, own)))
        return false;
    if (own->blocks)
        finish(rank, own);
    process->next++;
    return true;
}

/* Writes the rest of the page as the tracker would, and has the daemon's code read it. */
static void append_rank(int rank, struct world *world)
{
    struct process *process = &processes[rank];
    struct page *page = &process->page;
    const struct operation *current = &process->ops[process->next];
    const struct call_row *row = &call_rows[current->op.call];
    struct page_call *call = page->head.calls;
    *call = (struct page_call){.call = current->op.call,
                               .state = !current->op.call ? OUTSIDE
                                        : row->flag       ? POLLING
                                                          : INSIDE,
                               .op_count = current->op.kind != OP_OPAQUE,
                               .ops = {current->op}};
    for (const struct operation *own = process->ops; own < current; own++) {
        uint64_t handle = (uintptr_t)(own - process->ops) + 1;
        if (own->counted)
            continue;
        *page_request(page, handle, 0) = (struct page_request){handle, own->op, true};
        if (row->shape == SHAPE_WAIT && (row->count || !call->handle_count))
            page->handles[0][call->handle_count++] = handle;
    }
    page_append_rank(world, page,
                     (struct rank_state){.rank = rank,
                                         .still = STILL,
                                         .state_for = STILL,
                                         .flags = row->flag ? RANK_POLLING : 0});
}

int random_program_run(int ranks, enum fault fault, struct world *world)
{
    size = ranks;
    int culprit = roll(size);
    uint32_t ids = random_below(UINT32_MAX);
    memset(processes, 0, (size_t)size * sizeof *processes);
    for (int rank = 0; rank < size; rank++) {
        struct page *page = &processes[rank].page;
        page->head =
            (struct page_head){PAGE_MAGIC, PAGE_VERSION, 1, rank, size, size, 0, PHASE_RUN};
        page->done = 1;
        for (int comm = 0; comm < COMMS; comm++) {
            int number = 2 * comm + group_of(comm, rank);
            page->comms[comm] =
                (struct page_comm){(uint64_t)(number + 1) << 32 | ids >> 2 * number,
                                   (uint32_t)(comm == PARITY || comm == HALVES ? size / 2 : size)};
        }
    }
    write_program(fault, culprit);
    for (bool moved = true; moved;) {
        moved = false;
        for (int rank = 0; rank < size; rank++)
            while (advance(rank))
                moved = true;
    }
    for (int rank = 0; rank < size; rank++)
        if (processes[rank].next == processes[rank].count)
            return -1;
    for (int rank = 0; rank < size; rank++)
        append_rank(rank, world);
    world_finish(world);
    return culprit;
}
