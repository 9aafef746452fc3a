#include "base/preload.h"
#include "folded_verdict.h"
#include "hub/hang/rank_map.h"
#include "hub/hang/verdict_state.h"
#include "node/ranks/page_reader.h"
#include "node/ranks/transport.h"
#include "random_programs.h"
#include "support.h"

#define MAX_RANKS 6
#define LONG (10 * MINUTE)

/* Each rank has a page, as a tracker would have left it. */
static struct page pages[MAX_RANKS];
static struct rank_state known[MAX_RANKS];
static struct transport transports[MAX_RANKS];
static int size;
static struct world world;
static struct hang_verdict verdict;

static void begin(int ranks)
{
    size = ranks;
    for (int i = 0; i < ranks; i++) {
        memset(&pages[i], 0, sizeof *pages);
        pages[i].head =
            (struct page_head){PAGE_MAGIC, PAGE_VERSION, 1, i, ranks, ranks, .phase = PHASE_RUN};
        pages[i].comms[0] = (struct page_comm){4, (uint32_t)ranks};
        pages[i].done = 1;
        transports[i] = (struct transport){0};
        known[i] = (struct rank_state){.rank = i, .still = LONG, .state_for = LONG};
    }
}

static struct page_op sent(int from, int to, int tag, enum op_kind kind)
{
    pages[from].peers[to].key = to + 1;
    pages[from].peers[to].sent[page_bucket(4, tag)]++;
    return (struct page_op){to, tag, .kind = kind, .call = CALL_Send};
}

static struct page_op receive(int from, int tag)
{
    return (struct page_op){from, tag, .kind = OP_RECEIVE, .call = CALL_Recv};
}

static void blocks(int rank, struct page_op op)
{
    pages[rank].head.calls[0] =
        (struct page_call){.call = op.call, .state = INSIDE, .op_count = 1, .ops = {op}};
}

static void posts(int rank, struct page_op op, enum call_id waited_in)
{
    static uint64_t handle = 100;
    struct page_call *call = &pages[rank].head.calls[0];
    handle++;
    *page_request(&pages[rank], handle, 0) = (struct page_request){handle, op, true};
    if (!waited_in)
        return;
    call->call = waited_in;
    call->state = INSIDE;
    pages[rank].handles[0][call->handle_count++] = handle;
}

static struct page_op enters(int rank, enum call_id call, int root)
{
    struct page_comm *comm = &pages[rank].comms[0];
    comm->history[++comm->last_seq % PAGE_HISTORY] = (struct page_collective){root, 4, call};
    return (struct page_op){root, 1, comm->last_seq, 0, OP_COLLECTIVE, call};
}

/* "CODE/RANKS", by way of the wire. */
static const char *judged(void)
{
    world_free(&world);
    /* Each node has two ranks. */
    for (int first = 0; first < size; first += 2) {
        CLEANUP(world_free) struct world local = {0};
        for (int i = first; i < size && i < first + 2; i++)
            page_append_rank(&local, &pages[i], known[i]);
        array_each (rank, &local.ranks)
            transport_apply(&local, rank, transports[first + (rank - local.ranks.at)]);
        names_printf(&world.nodes, "n%d", first / 2 + 1);
        world_decode(&world, kept(world_encode(&local, MB)));
    }
    CLEANUP(world_free) struct world folded = folded_copy(&world);
    world_finish(&world);
    findings_free(&verdict.findings);
    hang_judge(&world, (struct hang_limits){2 * MINUTE, CHECK_IN}, true, &verdict);
    assert_same_verdict(&folded, (struct hang_limits){2 * MINUTE, CHECK_IN}, &verdict);
    const struct finding *finding = verdict.findings.at;
    return finding
               ? format("%s/%s", text_after(finding->code, "hang."), text_or(finding->ranks, ""))
               : "";
}

TEST(test_a_slow_send_and_its_receive_are_no_cycle)
{
    begin(2);
    blocks(0, sent(0, 1, 5, OP_SEND));
    blocks(1, receive(0, 5));
    assert_string_equal(judged(), "stalled/");
    known[0].flags = RANK_TRAFFIC;
    assert_string_equal(judged(), "waiting/");
    blocks(1, receive(0, 6));
    assert_string_equal(judged(), "deadlock/0-1");
    assert_contains(verdict.findings.at->summary,
                    "MPI_Send to rank 1 (tag 5), rank 1 is in MPI_Recv from rank 0 (tag 6)");
}

TEST(test_a_node_with_an_unusable_snapshot_is_named_and_not_blamed)
{
    for (enum phase phase = PHASE_INIT; phase <= PHASE_RUN; phase++) {
        begin(4);
        size = 2; /* ranks 2-3 are on n2 */
        for (int i = 0; i < size; i++) {
            pages[i].head.phase = phase;
            blocks(i, receive(2, 0));
        }
        judged();
        world.size = 4;
        names_add(&world.unusable, "n2");
        text_replace(&world.unusable_reason, "it has format 1");
        findings_free(&verdict.findings);
        hang_judge(&world, (struct hang_limits){2 * MINUTE, CHECK_IN}, true, &verdict);
        assert_string_equal(verdict.findings.at->code, CODE_HANG_WAITING);
        assert_int_equal(verdict.findings.at->blame, BLAME_UNKNOWN);
        assert_contains(verdict.findings.at->advice, "n2 gave no usable answer: it has format 1");
    }
}

TEST(test_a_ring_of_small_sends_is_the_networks_doing_and_no_proof)
{
    for (int small = 0; small < 2; small++) {
        begin(3);
        for (int i = 0; i < 3; i++)
            blocks(i, sent(i, (i + 1) % 3, 0, small ? OP_SMALL_SEND : OP_SEND));
        assert_string_equal(judged(), small ? "stalled/0-2" : "deadlock/0-2");
    }
    posts(1, receive(ANYONE, ANYONE), CALL_NONE);
    judged();
    assert_int_equal(verdict.proof, 0);
}

/* Ranks 0 and `other` send to each other, and the rest work. */
static bool crossed_sends_are_proven(int other, enum op_kind kind, struct transport transport)
{
    begin(4);
    blocks(0, sent(0, other, 0, kind));
    blocks(other, sent(other, 0, 0, kind));
    transports[other] = transport;
    assert_contains(judged(), format("0%c%d", other == 1 ? '-' : ',', other));
    return verdict.proof;
}

TEST(test_a_send_counts_towards_a_proof_only_if_the_network_cannot_be_what_holds_it)
{
    const struct transport idle = {0}, backed_up = {.undelivered = true}, rdma = {.hidden = true};
    assert_true(crossed_sends_are_proven(2, OP_SEND, idle));
    assert_false(crossed_sends_are_proven(2, OP_SEND, backed_up));
    assert_false(crossed_sends_are_proven(2, OP_LARGE_SEND, backed_up));
    assert_true(crossed_sends_are_proven(2, OP_SYNC_SEND, backed_up));
    assert_false(crossed_sends_are_proven(2, OP_SEND, rdma));
    assert_true(crossed_sends_are_proven(1, OP_SEND, rdma));
    assert_true(crossed_sends_are_proven(2, OP_LARGE_SEND, rdma));

    assert_true(crossed_sends_are_proven(2, OP_SEND, idle));
    known[0].state = PROCESS_SLEEP;
    assert_string_equal(judged(), "waiting/0,2");
}

TEST(test_a_delayed_send_to_a_rank_that_finalizes_is_no_proof)
{
    begin(2);
    pages[1].head.phase = PHASE_FINALIZE;
    blocks(0, sent(0, 1, 0, OP_SMALL_SEND));
    judged();
    assert_int_equal(verdict.proof, 0);
    blocks(0, enters(0, CALL_Bcast, 0));
    assert_string_equal(judged(), "deadlock/1");
    transports[0].undelivered = true;
    judged();
    assert_int_equal(verdict.proof, 0);
}

static struct transport transport_with(const char *descriptor)
{
    static int pid;
    CLEANUP(socket_table_free) struct socket_table table = {0};
    scratch_mkdir(format("proc/%d/fd", ++pid));
    assert_int_equal(symlink(descriptor, scratch(format("proc/%d/fd/3", pid))), 0);
    socket_table_read(&table, scratch("proc"));
    return transport_read(scratch("proc"), pid, &table);
}

TEST(test_a_processs_descriptors_show_what_the_network_still_holds)
{
    static const struct {
        const char *descriptor;
        bool undelivered, hidden;
    } cases[] = {{"socket:[11]"},
                 {"socket:[12]", true},
                 {"socket:[13]", true},
                 {"socket:[14]", false, true},
                 {"socket:[99]"},
                 {"/dev/shm/segment"},
                 {"/dev/infiniband/uverbs0", false, true},
                 {"/dev/cxi0", false, true}};
    assert_true(transport_with("socket:[11]").undelivered); /* with no table, it is in doubt */
    scratch_write("proc/net/tcp",
                  "  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   "
                  "uid  timeout inode\n"
                  "   0: 0100007F:0400 0100007F:9C40 01 00000000:00000010 00:00000000 00000000  "
                  "1000        0 11 1 0 20 4 30 10 -1\n"
                  "   1: 0100007F:0400 0100007F:9C41 01 00000A00:00000000 01:00000014 00000003  "
                  "1000        0 12 1 0 20 4 30 10 -1\n"
                  "   2: 0100007F:0400 0100007F:9C42 02 00000000:00000000 01:00000014 00000003  "
                  "1000        0 13 1 0 20 4 30 10 -1\n");
    scratch_write("proc/net/udp", "  5: 00000000:0044 00000000:0000 07 00000000:00000000 "
                                  "00:00000000 00000000  1000        0 14 2 0 0\n");
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct transport transport = transport_with(cases[i].descriptor);
        assert_int_equal(transport.undelivered, cases[i].undelivered);
        assert_int_equal(transport.hidden, cases[i].hidden);
    }
}

TEST(test_a_buffered_send_among_the_requests_of_a_wait_closes_no_cycle)
{
    begin(3);
    posts(0, sent(0, 1, 1, OP_SEND), CALL_Waitall);
    posts(0, receive(2, 0), CALL_Waitall);
    blocks(1, receive(0, 2));
    assert_string_equal(judged(), "waiting/2");
}

TEST(test_a_wait_for_any_needs_only_one_that_can_go_on)
{
    for (int any = 0; any < 2; any++) {
        begin(3);
        posts(0, receive(1, 0), any ? CALL_Waitany : CALL_Waitall);
        posts(0, receive(2, 0), any ? CALL_Waitany : CALL_Waitall);
        blocks(1, receive(0, 0));
        assert_string_equal(judged(), any ? "waiting/2" : "deadlock/0-1");
    }
    begin(3);
    blocks(1, receive(ANYONE, ANYONE));
    blocks(2, receive(ANYONE, 3));
    assert_string_equal(judged(), "waiting/0");
    blocks(0, receive(ANYONE, 3));
    assert_string_equal(judged(), "deadlock/0-2");
}

TEST(test_a_rank_may_finalize_with_its_data_in_flight)
{
    begin(3);
    enters(0, CALL_Bcast, 0);
    sent(0, 2, 0, OP_SMALL_SEND);
    pages[0].head.phase = PHASE_FINALIZE;
    blocks(1, enters(1, CALL_Bcast, 0));
    blocks(2, receive(0, 0));
    judged();
    assert_int_equal(verdict.proof, 0);
    blocks(2, receive(0, 1));
    assert_string_equal(judged(), "deadlock/0");
}

TEST(test_in_a_bcast_the_others_wait_for_the_root_alone)
{
    begin(3);
    blocks(0, enters(0, CALL_Bcast, 0));
    blocks(1, enters(1, CALL_Bcast, 0));
    blocks(2, receive(1, 0));
    assert_string_equal(judged(), "stalled/2");
}

TEST(test_a_mismatch_proves_nothing_while_some_member_works)
{
    begin(4);
    for (int i = 0; i < 3; i++)
        blocks(i, enters(i, i == 1 ? CALL_Barrier : CALL_Allreduce, ANYONE));
    struct page_op last = enters(3, CALL_Allreduce, ANYONE);
    judged();
    assert_int_equal(verdict.proof, 0);
    blocks(3, last);
    assert_string_equal(judged(), "deadlock/1");
}

TEST(test_a_rank_that_went_on_without_sending_is_named_if_it_has_run_ahead)
{
    begin(4);
    blocks(2, receive(0, 0));
    for (int i = 0; i < 4; i += 1 + (i == 1))
        blocks(i, enters(i, CALL_Allreduce, ANYONE));
    assert_string_equal(judged(), "deadlock/2"); /* it may as well have skipped the collective */
    sent(0, 2, 1, OP_SMALL_SEND);
    assert_string_equal(judged(), "deadlock/2"); /* or have the wrong tag */
    sent(3, 2, 1, OP_SMALL_SEND);
    assert_string_equal(judged(), "deadlock/0,2");
    assert_string_equal(verdict.findings.at->summary,
                        "rank 2 has waited 10 min in MPI_Recv from rank 0 (tag 0); rank 0 on n1 "
                        "has sent no matching message, and is in MPI_Allreduce number 1 on a "
                        "communicator of 4, which rank 2 has not entered");
    posts(2, receive(3, 1), CALL_NONE); /* so that message was expected */
    assert_string_equal(judged(), "deadlock/2");
}

TEST(test_both_ends_of_a_message_that_nobody_receives_are_named)
{
    begin(4);
    blocks(3, sent(3, 0, 0, OP_SYNC_SEND));
    for (int i = 0; i < 3; i++)
        blocks(i, enters(i, CALL_Barrier, ANYONE));
    assert_string_equal(judged(), "deadlock/0,3");
    assert_contains(verdict.findings.at->summary, "rank 0 on n1 has posted no matching receive");
}

TEST(test_a_message_that_is_lost_or_has_another_tag_names_its_ranks_and_blames_nobody)
{
    begin(2);
    blocks(0, sent(0, 1, PAGE_BUCKETS, OP_SYNC_SEND));
    blocks(1, receive(0, 0));
    assert_string_equal(judged(), "stalled/0-1");
    assert_int_equal(verdict.findings.at->blame, BLAME_UNKNOWN);
    assert_contains(verdict.findings.at->advice, "Check its tag");
    known[0].flags = RANK_TRAFFIC;
    assert_string_equal(judged(), "waiting/");
}

/* How the verdicts on a number of random programs came out. */
struct score {
    int hung, failed, culprit_named, ranks_named;
};

static void add_random_programs(struct score *score, int ranks, enum fault fault)
{
    for (int round = 0; round < 40; round++) {
        auto_ranges struct ranges named = {0};
        world_free(&world);
        int culprit = random_program_run(ranks, fault, &world);
        if (culprit < 0)
            continue;
        findings_free(&verdict.findings);
        hang_judge(&world, (struct hang_limits){2 * MINUTE, CHECK_IN}, true, &verdict);
        ranges_parse(&named, text_or(verdict.findings.at->ranks, ""));
        score->hung++;
        score->failed += verdict.findings.at->severity == SEVERITY_FAIL;
        score->culprit_named += ranges_has(&named, (uint32_t)culprit);
        score->ranks_named += (int)ranges_size(&named);
    }
}

TEST(test_random_programs_have_their_altered_rank_named_among_few_and_no_false_alarm)
{
    for (int ranks = 4; ranks <= MAX_PROGRAM_RANKS; ranks *= 4) {
        struct score broken = {0}, correct = {0};
        for (enum fault fault = 0; fault <= COMPUTES; fault++)
            add_random_programs(fault == COMPUTES ? &correct : &broken, ranks, fault);
        assert_int_equal(correct.failed, 0);
        assert_int_equal(correct.culprit_named, correct.hung);
        assert_in_range(broken.hung, 280, 320);
        assert_int_equal(broken.failed, broken.hung);
        assert_in_range(100 * broken.culprit_named / broken.hung, ranks == 4 ? 90 : 85, 100);
        assert_in_range(broken.ranks_named, 0, 9 * broken.hung / 4);
    }
}

TEST(test_any_uncertainty_about_a_rank_caps_the_verdict)
{
    begin(2);
    blocks(0, receive(1, 0));
    blocks(1, receive(0, 0));
    assert_string_equal(judged(), "deadlock/0-1");
    pages[1].head.inexact = true;
    assert_string_equal(judged(), "stalled/0-1");
    known[1].state = PROCESS_STOPPED;
    assert_string_equal(judged(), "stopped/1");
    known[0].state = PROCESS_STOPPED;
    assert_string_equal(judged(), "");
}

TEST(test_a_rank_that_died_inside_a_collective_is_missing_from_it)
{
    begin(3);
    for (int i = 0; i < 3; i++)
        blocks(i, enters(i, CALL_Allreduce, ANYONE));
    known[1].state = PROCESS_GONE;
    assert_string_equal(judged(), "dead-rank/1");
}

TEST(test_waiting_for_a_rank_that_works_is_reported_only_after_an_hour)
{
    begin(2);
    blocks(1, receive(0, 0));
    assert_string_equal(judged(), "waiting/0");
    assert_int_equal(verdict.findings.at[0].severity, SEVERITY_INFO);
    known[0].still = known[1].still = HOUR;
    judged();
    assert_int_equal(verdict.findings.at[0].severity, SEVERITY_WARN);
    known[0].state = PROCESS_SLEEP;
    assert_string_equal(judged(), "stalled/0");
    known[0].state_for = MINUTE;
    assert_string_equal(judged(), "waiting/0");
}

TEST(test_a_verdict_is_reported_once_and_taken_back_only_when_ranks_go_on)
{
    CLEANUP(verdict_state_free) struct verdict_state stored = {0};
    begin(2);
    blocks(1, receive(0, 0));
    known[0].state = PROCESS_SLEEP;
    judged();
    assert_int_equal(
        verdict_state_update(&stored, world_outline_of(&world), verdict.findings.at, false),
        VERDICT_NEW);
    for (int round = 0; round < 3; round++) {
        known[0].state = round ? PROCESS_WORK : PROCESS_SLEEP;
        pages[0].head.calls[0].progress = round == 2;
        judged();
        enum verdict_change change =
            verdict_state_update(&stored, world_outline_of(&world), verdict.findings.at, false);
        assert_int_equal(change == VERDICT_NEW, round == 2);
        assert_string_equal(stored.verdict.at[0].code,
                            round == 2 ? "hang.recovered" : "hang.stalled");
    }
}

TEST(test_a_run_that_rollcall_ended_has_not_recovered_when_its_script_succeeds)
{
    for (int cancels = 0; cancels < 2; cancels++) {
        CLEANUP(verdict_state_free) struct verdict_state stored = {0};
        auto_findings struct findings notes = {0};
        begin(2);
        blocks(0, receive(1, 0));
        blocks(1, receive(0, 0));
        judged();
        verdict_state_update(&stored, world_outline_of(&world), verdict.findings.at, cancels);
        verdict_state_conclude(&stored, true, &notes);
        assert_string_equal(notes.at->code, cancels ? CODE_HANG_DEADLOCK : CODE_HANG_RECOVERED);
    }
}

TEST(test_scribbled_pages_and_damaged_snapshots_are_survived)
{
    for (int round = 0; round < 300; round++) {
        SCOPED(watched_world, picture);
        begin(MAX_RANKS);
        for (int i = 0; i < MAX_RANKS; i++) {
            blocks(i, i % 3 ? enters(i, CALL_Reduce, 1) : sent(i, 1, 0, OP_SEND));
            posts(i, receive(ANYONE, 1), i == 4 ? CALL_Waitall : CALL_NONE);
            for (int left = 6; left; left--) {
                ((uint8_t *)pages[i].head.calls)[random_below(sizeof(struct page_call))] =
                    (uint8_t)random_below(256);
                ((uint8_t *)pages[i].comms)[random_below(2 * sizeof(struct page_comm))] =
                    (uint8_t)random_below(4);
                ((uint8_t *)&pages[i])[24 + random_below(sizeof *pages - 24)] =
                    (uint8_t)random_below(256);
            }
        }
        judged();
        const char *text = kept(world_encode(&world, MB));
        world_decode(&world, random_damage(text));
        world_finish(&world);
        findings_free(&verdict.findings);
        hang_judge(&world, (struct hang_limits){2 * MINUTE, CHECK_IN}, true, &verdict);
        rank_map_describe(&world, &(struct python_ranks){0}, MAX_RANK_MAP, &picture);
        assert_true(strlen(picture.states) >= MAX_RANKS);
    }
}

TEST(test_the_tracker_is_taken_out_of_any_place_in_a_preload_list)
{
    static const char *const cases[][2] = {{"/x/t.so", ""},
                                           {"a.so:/x/t.so", "a.so"},
                                           {"t.so a.so", "a.so"},
                                           {"a:/t.so:b:/y/t.so", "a:b"},
                                           {"/x/not.so", "/x/not.so"}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        char *list = (char *)format("%s", cases[i][0]);
        preload_remove(list, "t.so");
        assert_string_equal(list, cases[i][1]);
    }
}
