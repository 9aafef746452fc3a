/* NCCL hangs and their healthy look-alikes, from the ranks' pages to the verdict. */
#include <sys/mman.h>
#include <unistd.h>

#include "folded_verdict.h"
#include "hub/hang/node_blame.h"
#include "hub/hang/rank_map.h"
#include "hub/hang/replay.h"
#include "node/ranks/nccl_reader.h"
#include "support.h"

#define MAX_RANKS 4
#define STALL_AFTER (2 * MINUTE)
#define LONG (10 * MINUTE)
#define ALL 0 /* the communicator of all ranks */

/* A rank's page, as the tracker would have left it. */
static struct process {
    int fd;
    struct page_head *head;
    struct nccl_page *nccl;
    uint32_t order;
    bool grouping; /* its next call joins the group of its last */
    struct rank_state known;
} ranks[MAX_RANKS];

static int size;
static struct world world;
static struct hang_verdict verdict;
static size_t room;

#define each_rank(rank) for (int(rank) = 0; (rank) < size; (rank)++)

/* Opens entry `comm` on the ranks in the mask. */
static void open_comm(int comm, unsigned members)
{
    int next = 0;
    each_rank (rank) {
        ranks[rank].nccl->comm_count = (uint32_t)comm + 1;
        ranks[rank].nccl->comms[comm] =
            members >> rank & 1
                ? (struct nccl_comm){100 + comm, next++, __builtin_popcount(members),
                                     .first_peer = comm * MAX_RANKS}
                : (struct nccl_comm){1000 + 10 * comm + rank, 0, 1};
    }
}

static void begin(int count, bool kernels)
{
    const size_t bytes = NCCL_PAGE_OFFSET + sizeof(struct nccl_page);
    size = count;
    room = MB;
    each_rank (rank) {
        struct process *own = &ranks[rank];
        if (!own->head) {
            own->fd = memfd_create(PAGE_NAME, MFD_CLOEXEC);
            own->head = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, own->fd, 0);
            own->nccl = (struct nccl_page *)((char *)own->head + NCCL_PAGE_OFFSET);
        }
        assert_int_equal(ftruncate(own->fd, 0) || ftruncate(own->fd, (off_t)bytes), 0);
        *own->head =
            (struct page_head){PAGE_MAGIC, PAGE_VERSION, 1, rank, size, .phase = PHASE_RUN};
        own->nccl->kernels = kernels;
        own->order = 0;
        own->grouping = false;
        own->known = (struct rank_state){.rank = rank, .still = LONG, .state_for = LONG};
    }
    open_comm(ALL, (1U << size) - 1);
}

/* Makes and launches a call. `other` is its root or its peer. */
static struct nccl_call *make(int rank, int index, enum nccl_function function, uint64_t count,
                              int other)
{
    struct process *own = &ranks[rank];
    struct nccl_comm *comm = &own->nccl->comms[index];
    uint32_t group = own->nccl->history[index][comm->called % NCCL_HISTORY].group;
    uint32_t number = ++comm->called;
    struct nccl_call *call = &own->nccl->history[index][number % NCCL_HISTORY];
    *call = (struct nccl_call){count,
                               number,
                               own->grouping ? group : number,
                               ++own->order,
                               .root = ANYONE,
                               .function = function,
                               .type = 1,
                               .launched = number,
                               .channels = 1};
    own->grouping = false;
    if (function == NCCL_SEND || function == NCCL_RECV) {
        struct nccl_peer *peer = &own->nccl->peers[comm->first_peer + (uint32_t)other];
        call->peer = other;
        call->message = function == NCCL_SEND ? ++peer->sends : ++peer->receives;
    } else {
        call->root = other;
        call->seq = ++comm->collectives;
    }
    return call;
}

static struct nccl_call *all_reduce(int rank, int comm)
{
    return make(rank, comm, NCCL_ALL_REDUCE, 1024, ANYONE);
}

static void runs(struct nccl_call *call)
{
    call->running = call->number;
    call->channels_started = 1;
}

static void ends(struct nccl_call *call)
{
    runs(call);
    call->channels_stopped = 1;
}

/* The call's thread is still inside NCCL. */
static void connects(int rank, int index, struct nccl_call *call)
{
    ranks[rank].nccl->comms[index].host = NCCL_HOST_LAUNCHING;
    ranks[rank].nccl->comms[index].open = call->number;
    call->launched = 0;
}

static void warm_up(int count)
{
    while (count--)
        each_rank (rank)
            ends(all_reduce(rank, ALL));
}

/* "CODE/RANKS", by way of the wire. Each node has two ranks. */
static const char *judged(void)
{
    world_free(&world);
    world.kind = PAGE_NCCL;
    world.size = size;
    for (int first = 0; first < size; first += 2) {
        CLEANUP(world_free) struct world local = {.kind = PAGE_NCCL};
        for (int i = first; i < size && i < first + 2; i++)
            nccl_append_rank(&local, ranks[i].fd, ranks[i].known);
        auto_free char *text = world_encode(&local, room);
        names_printf(&world.nodes, "n%d", first / 2 + 1);
        assert_true(world_decode(&world, text));
    }
    CLEANUP(world_free) struct world folded = folded_copy(&world);
    world_finish(&world);
    replay_queues(&world);
    findings_free(&verdict.findings);
    hang_judge(&world, (struct hang_limits){STALL_AFTER, CHECK_IN}, true, &verdict);
    assert_same_verdict(&folded, (struct hang_limits){STALL_AFTER, CHECK_IN}, &verdict);
    const struct finding *finding = verdict.findings.at;
    return finding
               ? format("%s/%s", text_after(finding->code, "hang."), text_or(finding->ranks, ""))
               : "";
}

static const char *summary(void)
{
    return verdict.findings.at->summary;
}

static const char *letters(void)
{
    SCOPED(watched_world, picture);
    rank_map_describe(&world, &(struct python_ranks){0}, KB, &picture);
    return format("%s", picture.states);
}

/* All but rank 1 make a fourth collective. */
static void all_but_one_call(bool kernels)
{
    begin(4, kernels);
    warm_up(3);
    each_rank (rank)
        if (rank != 1)
            runs(all_reduce(rank, ALL));
}

TEST(test_a_rank_that_is_late_on_the_host_is_accused_only_if_it_does_nothing)
{
    for (int kernels = 0; kernels < 2; kernels++) {
        all_but_one_call(kernels);
        assert_string_equal(judged(), "waiting/1");
        assert_string_equal(letters(), "C.CC");
        ranks[1].known.state = PROCESS_SLEEP;
        assert_string_equal(judged(), "stalled/1");
        assert_string_equal(summary(),
                            "ranks 0,2-3 have waited 10 min in ncclAllReduce number 4 on a "
                            "communicator of 4; rank 1 on n1 has not entered it, and is asleep on "
                            "the host, outside NCCL");
        ranks[1].known.flags = RANK_IO;
        assert_string_equal(judged(), "waiting/1");
    }
}

TEST(test_an_idle_server_is_no_stall)
{
    for (int root = 0; root < 2; root++) {
        begin(4, false);
        warm_up(3);
        each_rank (rank) {
            ranks[rank].known.still = ranks[rank].known.state_for = DAY;
            if (rank != root)
                make(rank, ALL, NCCL_BROADCAST, 8, root);
        }
        ranks[root].known.state = PROCESS_SLEEP;
        assert_string_equal(judged(), root ? "stalled/1" : "waiting/0");
        assert_int_equal(verdict.findings.at->severity, root ? SEVERITY_FAIL : SEVERITY_INFO);
    }
}

TEST(test_a_rank_that_has_died_or_left_without_its_call_is_proof)
{
    for (int kernels = 0; kernels < 2; kernels++) {
        all_but_one_call(kernels);
        ranks[1].known.state = PROCESS_GONE;
        assert_string_equal(judged(), "dead-rank/1");
        ranks[1].nccl->comms[ALL].closed = true;
        ranks[1].head->phase = PHASE_DONE;
        assert_string_equal(judged(), "deadlock/1");
        ranks[1].known.state = PROCESS_WORK;
        assert_string_equal(judged(), "deadlock/1");
        assert_contains(summary(), "is past ncclCommDestroy");
    }
}

TEST(test_a_rank_that_leaves_after_its_last_call_is_no_hang)
{
    begin(3, false);
    warm_up(3);
    ranks[1].known.state = PROCESS_GONE;
    assert_string_equal(judged(), "");
    each_rank (rank)
        if (rank != 1)
            make(rank, ALL, NCCL_BROADCAST, 8, 0);
    assert_string_equal(judged(), "");
}

TEST(test_a_rank_that_is_killed_with_its_call_unfinished_is_named)
{
    all_but_one_call(true);
    runs(all_reduce(1, ALL));
    ranks[1].known.state = PROCESS_GONE;
    assert_string_equal(judged(), "dead-rank/1");
}

TEST(test_different_calls_or_sizes_at_one_sequence_number_are_proof)
{
    for (int kernels = 0; kernels < 2; kernels++) {
        all_but_one_call(kernels);
        struct nccl_call *odd = make(1, ALL, NCCL_ALL_GATHER, 1024, ANYONE);
        runs(odd);
        assert_string_equal(judged(), "deadlock/1");
        assert_contains(summary(), "rank 1 on n1 called ncclAllGather where ranks 0,2-3 called "
                                   "ncclAllReduce, as collective number 4");
        odd->function = NCCL_ALL_REDUCE;
        odd->count = 2048;
        assert_string_equal(judged(), "deadlock/1");
        assert_contains(summary(), "ncclAllReduce of 8192 bytes where");
        for (int i = 0; i < 300; i++)
            each_rank (rank)
                all_reduce(rank, ALL);
        assert_string_equal(judged(), "deadlock/1");
        odd->type = 2; /* twice as many elements of half the size */
        assert_string_equal(judged(), kernels ? "stalled/" : "");
    }
}

TEST(test_a_size_mismatch_that_has_completed_is_no_hang)
{
    for (int kernels = 0; kernels < 2; kernels++) {
        begin(2, kernels);
        each_rank (rank)
            ends(make(rank, ALL, NCCL_ALL_REDUCE, 8 + (uint64_t)rank, ANYONE));
        ranks[0].known.flags = kernels ? 0 : RANK_IO; /* it writes a checkpoint */
        judged();
        assert_int_equal(verdict.proof, 0);
    }
}

TEST(test_the_calls_of_one_group_match_in_any_order)
{
    begin(2, false);
    each_rank (rank) {
        make(rank, ALL, rank ? NCCL_ALL_GATHER : NCCL_ALL_REDUCE, 8, ANYONE);
        ranks[rank].grouping = true;
        make(rank, ALL, rank ? NCCL_ALL_REDUCE : NCCL_ALL_GATHER, 8, ANYONE);
    }
    assert_string_equal(judged(), "");
    each_rank (rank)
        ranks[rank].nccl->history[ALL][2].group = 2;
    assert_string_equal(judged(), "deadlock/0-1");
}

static void ring(enum nccl_function first, bool grouped)
{
    each_rank (rank) {
        int left = (rank + size - 1) % size, right = (rank + 1) % size;
        bool sends = first == NCCL_SEND;
        runs(make(rank, ALL, first, 8, sends ? right : left));
        ranks[rank].grouping = grouped;
        struct nccl_call *second =
            make(rank, ALL, sends ? NCCL_RECV : NCCL_SEND, 8, sends ? left : right);
        if (grouped)
            runs(second);
    }
}

TEST(test_a_cycle_of_receives_is_proof_unless_they_are_grouped_with_the_sends)
{
    for (int kernels = 0; kernels < 2; kernels++) {
        begin(3, kernels);
        ring(NCCL_RECV, false);
        assert_string_equal(judged(), "deadlock/0-2");
        assert_contains(summary(), "wait for each other: rank 0 has waited 10 min in ncclRecv from "
                                   "rank 2");
        assert_contains(verdict.findings.at->advice, "ncclGroupStart");
        begin(3, kernels);
        ring(NCCL_RECV, true);
        assert_string_equal(judged(), kernels ? "stalled/" : "");
    }
}

TEST(test_a_cycle_of_sends_is_proof_only_if_they_are_seen_to_block)
{
    for (int kernels = 0; kernels < 2; kernels++) {
        begin(3, kernels);
        ring(NCCL_SEND, false);
        assert_string_equal(judged(), kernels ? "deadlock/0-2" : "");
    }
    ranks[0].known.flags = RANK_UNDELIVERED;
    judged();
    assert_int_equal(verdict.proof, 0);
}

TEST(test_first_receives_that_connect_to_no_sender_are_proof)
{
    begin(3, false);
    each_rank (rank)
        connects(rank, ALL, make(rank, ALL, NCCL_RECV, 8, 0));
    assert_string_equal(judged(), "deadlock/0-2");
    ranks[2].nccl->history[ALL][1].function = NCCL_SEND;
    assert_string_equal(judged(), "");
}

TEST(test_a_first_group_whose_sends_are_cut_from_the_snapshot_is_no_proof)
{
    begin(2, false);
    each_rank (rank) {
        for (int i = 0; i < 32; i++) {
            ranks[rank].grouping = i > 0;
            connects(rank, ALL, make(rank, ALL, i < 16 ? NCCL_SEND : NCCL_RECV, 8, !rank));
        }
        ranks[rank].nccl->comms[ALL].open = 1;
    }
    for (room = 2000; room > 300; room -= 100)
        assert_string_equal(judged(), "");
}

TEST(test_collectives_in_opposite_orders_on_two_communicators_are_proof)
{
    for (int kernels = 0; kernels < 2; kernels++) {
        begin(3, kernels);
        open_comm(1, 7);
        each_rank (rank)
            runs(all_reduce(rank, rank == 1));
        assert_string_equal(judged(), "deadlock/1");
    }
    each_rank (rank)
        all_reduce(rank, rank != 1);
    assert_string_equal(judged(), "deadlock/1");
}

TEST(test_a_gpu_that_starts_two_communicators_out_of_order_is_no_cycle)
{
    begin(2, true);
    open_comm(1, 3);
    each_rank (rank) {
        struct nccl_call *first = all_reduce(rank, 0), *second = all_reduce(rank, 1);
        runs(rank ? second : first);
    }
    judged();
    assert_int_equal(verdict.proof, 0);
}

TEST(test_stages_that_post_a_receive_and_then_compile_are_not_accused)
{
    begin(2, false);
    open_comm(1, 3);
    each_rank (rank)
        make(rank, rank, NCCL_RECV, 8, !rank);
    assert_string_equal(judged(), "waiting/0-1");
    each_rank (rank)
        ranks[rank].known.state = PROCESS_SLEEP;
    assert_string_equal(judged(), "stalled/0-1");
}

TEST(test_peers_and_roots_are_named_by_their_global_ranks)
{
    begin(4, false);
    open_comm(1, 1 << 1 | 1 << 3);
    make(1, 1, NCCL_RECV, 8, 1);
    ranks[3].known.state = PROCESS_GONE;
    assert_string_equal(judged(), "dead-rank/3");
    assert_contains(summary(), "in ncclRecv from rank 3");
    make(3, 1, NCCL_SEND, 8, 0);
    assert_string_equal(judged(), "");
    make(1, 1, NCCL_BROADCAST, 8, 1)->launched = 0;
    assert_string_equal(judged(), "dead-rank/3");
}

TEST(test_a_doubtful_communicator_proves_nothing)
{
    for (int doubt = NCCL_DOUBT_ORDER; doubt <= NCCL_DOUBT_PEERS; doubt *= 2) {
        all_but_one_call(false);
        make(1, ALL, NCCL_ALL_GATHER, 8, ANYONE);
        ranks[3].nccl->comms[ALL].doubts = (uint8_t)doubt;
        assert_string_equal(judged(), doubt >= NCCL_DOUBT_SHIFTED ? "deadlock/1" : "");
    }
    ranks[1].nccl->history[ALL][4].launched = 0; /* it may have been simulated */
    assert_string_equal(judged(), "");

    all_but_one_call(false);
    ranks[0].nccl->comms[ALL].doubts = NCCL_DOUBT_ORDER;
    ranks[1].known.state = PROCESS_SLEEP;
    assert_string_equal(judged(), "stalled/1");
}

static struct findings health[2];

static struct node_facts look_up(void *context, const char *name)
{
    (void)context;
    return (struct node_facts){.findings = &health[name[1] - '1']};
}

/* "CODE/BLAME/NODES", when one node has this warning. */
static const char *with_warning(int node, const char *code)
{
    judged();
    findings_add(&health[node - 1], code, SEVERITY_WARN, BLAME_NODE, "a fault");
    hang_blame_nodes(&world, &(struct step_reports){0}, STALL_AFTER, &(struct node_lookup){look_up},
                     &verdict);
    findings_free(&health[node - 1]);
    const struct finding *finding = verdict.findings.at;
    return format("%s/%s/%s", text_after(finding->code, "hang."), blame_names[finding->blame],
                  text_or(finding->nodes, ""));
}

TEST(test_a_rank_that_is_held_on_its_gpu_is_accused_only_with_a_gpu_fault)
{
    all_but_one_call(true);
    all_reduce(1, ALL);
    for (int i = 0; i < 300; i++)
        each_rank (rank)
            all_reduce(rank, ALL);
    ranks[1].known.state = PROCESS_SLEEP;
    assert_string_equal(judged(), "waiting/1");
    assert_contains(summary(), "number 4 on a communicator of 4; rank 1 on n1 has not entered it, "
                               "and is held on the GPU");
    assert_string_equal(letters(), "CGCC");
    assert_string_equal(with_warning(1, CODE_HARDWARE_GPU), "stalled/node/n1");
    assert_string_equal(with_warning(2, CODE_HARDWARE_GPU), "waiting/unknown/n1");
    assert_string_equal(with_warning(1, CODE_FABRIC_ERRORS), "waiting/unknown/n1");
}

TEST(test_all_inside_with_nothing_moving_is_blamed_on_the_node_with_a_fault)
{
    all_but_one_call(true);
    runs(all_reduce(1, ALL));
    assert_string_equal(judged(), "stalled/");
    assert_contains(verdict.findings.at->advice, "the fabric or a GPU");
    assert_string_equal(with_warning(2, CODE_FABRIC_ERRORS), "stalled/node/n2");
    assert_contains(summary(), "there is a fabric fault on n2 (fabric.errors)");
    assert_string_equal(with_warning(2, CODE_FABRIC_SHM_FULL), "stalled/unknown/");
    ranks[0].known.flags = RANK_TRAFFIC;
    assert_string_equal(with_warning(2, CODE_FABRIC_ERRORS), "waiting/unknown/");
}

TEST(test_a_snapshot_that_is_too_large_keeps_the_latest_calls)
{
    all_but_one_call(false);
    all_reduce(1, ALL);
    warm_up(3 * NCCL_HISTORY);
    each_rank (rank)
        make(rank, ALL, rank == 2 ? NCCL_ALL_GATHER : NCCL_ALL_REDUCE, 8, ANYONE);
    for (room = MB; room > KB; room /= 8)
        assert_string_equal(judged(), "deadlock/2");
}

/* One step of a correct program: a collective, a message, or a group of a ring's messages. */
struct program_step {
    int comm, from, to;
    enum nccl_function function;
    bool is_ring;
};

/* Makes a rank's calls for a step, and takes them to `state`. All ranks are in all communicators.
 */
static void take_step(int rank, const struct program_step *step, enum nccl_state state)
{
    struct nccl_call *calls[2] = {0};
    if (step->is_ring) {
        calls[0] = make(rank, step->comm, NCCL_RECV, 8, (rank + size - 1) % size);
        ranks[rank].grouping = true;
        calls[1] = make(rank, step->comm, NCCL_SEND, 8, (rank + 1) % size);
    } else if (step->function < NCCL_SEND) {
        calls[0] = make(rank, step->comm, step->function, 8 + (uint64_t)step->to,
                        step->function >= NCCL_BROADCAST ? step->from : ANYONE);
    } else if (rank == step->from || rank == step->to) {
        calls[0] = make(rank, step->comm, rank == step->from ? NCCL_SEND : NCCL_RECV, 8,
                        step->from + step->to - rank);
    }
    for (int i = 0; i < 2 && calls[i]; i++) {
        if (state == NCCL_STATE_DONE)
            ends(calls[i]);
        else if (state == NCCL_STATE_RUNNING)
            runs(calls[i]);
        else if (state == NCCL_STATE_ON_HOST && !step->is_ring)
            connects(rank, step->comm, calls[i]);
    }
}

TEST(test_no_moment_of_a_correct_program_is_a_proof)
{
    int waits_seen = 0;
    for (int round = 0; round < 1000; round++) {
        struct program_step steps[60];
        begin(2 + (int)random_below(3), random_below(2));
        open_comm(1, (1U << size) - 1);
        open_comm(2, (1U << size) - 1);
        room = random_below(4) ? MB : KB;
        for (struct program_step *step = steps; step < steps + COUNT(steps); step++) {
            int from = (int)random_below((uint32_t)size);
            *step = (struct program_step){(int)random_below(3), from,
                                          (from + 1 + (int)random_below((uint32_t)size - 1)) % size,
                                          1 + random_below(NCCL_FUNCTIONS - 1), !random_below(8)};
        }
        /* Every GPU has ended the first `done` steps, and each host is some way further. */
        uint32_t done = random_below(COUNT(steps));
        each_rank (rank) {
            uint32_t called = done + random_below(1 + (random_below(2) ? 1 : 60 - done));
            for (uint32_t i = 0; i < called; i++)
                take_step(rank, &steps[i],
                          i < done                             ? NCCL_STATE_DONE
                          : i == done && random_below(3)       ? NCCL_STATE_RUNNING
                          : i + 1 == called && random_below(2) ? NCCL_STATE_ON_HOST
                                                               : NCCL_STATE_QUEUED);
            ranks[rank].known.state = (uint8_t)random_below(2);
            ranks[rank].known.still = random_below(10) ? LONG : 0;
        }
        const char *found = judged();
        waits_seen += *found != '\0';
        if (verdict.proof)
            fail_msg("round %d: %s", round, summary());
    }
    assert_true(waits_seen > 300);
}

TEST(test_damaged_pages_give_a_verdict_or_none_and_no_crash)
{
    for (int round = 0; round < 2000; round++) {
        all_but_one_call(random_below(2));
        open_comm(1, 1 + random_below(15));
        ring(random_below(2) ? NCCL_SEND : NCCL_RECV, random_below(2));
        each_rank (rank) {
            struct nccl_page *page = ranks[rank].nccl;
            make(rank, 1, NCCL_BROADCAST, 8, 0);
            for (uint32_t left = random_below(12); left; left--) {
                uint8_t byte = (uint8_t)random_below(random_below(2) ? 8 : 256);
                if (random_below(3))
                    ((uint8_t *)page->history)[random_below(7 * sizeof(struct nccl_call))] = byte;
                else
                    ((uint8_t *)page)[random_below(offsetof(struct nccl_page, comms[2]))] = byte;
            }
            ranks[rank].known.state = (uint8_t)(random_below(4) ? 0 : random_below(PROCESS_KINDS));
        }
        judged();
        assert_int_equal(strlen(letters()), size);
        assert_true(!verdict.proof || verdict.findings.count == 1);
    }
}
