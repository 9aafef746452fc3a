/* The snapshot's wire format. */
#include "hub/jobs/worlds.h"
#include "support.h"

#define auto_world CLEANUP(world_free)

/* One rank with a communicator, an op and a peer, written out by hand from the documented format.
 * The argument is what a later release appends to each part. */
/* clang-format off */
#define RANK(more)                                                                                 \
    "\1\2\0\0\0\0\0\0" "\3\0\0\0" "\4\0\0\0" "\5\0\0\0" "\1\6\1\1" "\1\0\1\0\1\0\1\0" more
#define PAST "\xff\xff\xff\xff" "\x08\0\0\0" "\6\2"
#define COMM(more) "\7\0\0\0\0\0\0\x80" "\4\0\0\0" "\x09\0\0\0" PAST PAST PAST PAST more
#define OP(more) "\xff\xff\xff\xff" "\0\1\0\0" "\x09\0\0\0" "\0\0\4\6" more
#define COUNTS "\1\0\0\0" "\2\0\0\0" "\3\0\0\0" "\4\0\0\0"
#define PEER(more) "\2\0\0\0" COUNTS COUNTS more
#define RECORD(more) RANK(more) COMM(more) OP(more) PEER(more) more

static const char current[] = "\x0a\0\x20\0\x38\0\x10\0\x24\0" "\x8c\0\0\0" RECORD("");
static const char later[] = "\x0c\0\x22\0\x3a\0\x12\0\x26\0" "??" "\x96\0\0\0" RECORD("??");
/* clang-format on */

static void assert_packs_as_current(const struct world *world)
{
    auto_buf struct buf bytes = {0};
    world_pack(world, true, &bytes);
    assert_int_equal(bytes.length, sizeof current - 1);
    assert_memory_equal(bytes.data, current, bytes.length);
}

TEST(test_the_bytes_are_as_documented)
{
    auto_world struct world world = {0};
    assert_true(world_unpack(&world, current, sizeof current - 1));
    assert_int_equal(world.ranks.at[0].progress, 0x201);
    assert_int_equal(world.ranks.at[0].rank, 3);
    assert_int_equal(world.ranks.at[0].state, PROCESS_SLEEP);
    assert_int_equal(world.comms.at[0].id, UINT64_C(0x8000000000000007));
    assert_int_equal(world.comms.at[0].history[3].root, ANYONE);
    assert_int_equal(world.ops.at[0].tag, 256);
    assert_int_equal(world.ops.at[0].kind, OP_RECEIVE);
    assert_int_equal(world.peers.at[0].got[3], 4);
    assert_packs_as_current(&world);
}

TEST(test_what_a_later_release_appends_is_skipped)
{
    auto_world struct world world = {0};
    assert_true(world_unpack(&world, later, sizeof later - 1));
    assert_packs_as_current(&world);
}

TEST(test_a_rank_in_an_unknown_state_is_not_taken_to_wait)
{
    auto_world struct world world = {0};
    char bytes[sizeof current];
    memcpy(bytes, current, sizeof bytes);
    bytes[34] = PROCESS_KINDS;
    assert_true(world_unpack(&world, bytes, sizeof bytes - 1));
    assert_false(rank_is_waiting(world.ranks.at));
    assert_true(world.ranks.at[0].flags & RANK_INEXACT);
}

TEST(test_a_snapshot_that_is_cut_short_is_reported)
{
    for (size_t length = 0; length < sizeof current - 1; length++) {
        auto_world struct world world = {0};
        assert_int_equal(world_unpack(&world, current, length), length == 10);
        assert_int_equal(world.ranks.count, 0);
    }
}

TEST(test_any_number_of_ranks_survives_base64_unless_it_is_too_large)
{
    auto_world struct world sent = {0};
    for (size_t count = 1; count < 8; count++) {
        auto_world struct world got = {0};
        world_unpack(&sent, current, sizeof current - 1);
        sent.ranks.at[0].peers = count % 2;
        sent.ranks.at[0].comms = count % 3 > 0;
        assert_false(world_decode(&got, kept(world_encode(&sent, 40))));
        assert_true(world_decode(&got, kept(world_encode(&sent, MB))));
        assert_int_equal(got.ranks.count, count);
    }
}

TEST(test_a_node_with_another_format_or_a_damaged_snapshot_is_reported_and_not_called_silent)
{
    auto_world struct world sent = {0};
    world_unpack(&sent, current, sizeof current - 1);
    struct world_share good = {"w", 7, 0, 8, (char *)kept(world_encode(&sent, MB))},
                       cut = {"w", 7, 0, 8, (char *)kept(world_encode(&sent, 40))};
    struct node_answer answers[] = {{"n1", .format = WORLD_FORMAT, .worlds = {&good, 1}},
                                    {"n2", .format = WORLD_FORMAT - 1, .worlds = {&good, 1}},
                                    {"n3", .format = WORLD_FORMAT + 1},
                                    {"n4", .format = WORLD_FORMAT, .worlds = {&cut, 1}}};
    for (size_t count = 1; count <= COUNT(answers); count += 3) {
        CLEANUP(worlds_free) struct worlds worlds = {0};
        worlds_read(&worlds, &(struct node_query){.answers = {answers, count}});
        assert_int_equal(worlds.at[0].world.ranks.count, 1);
        assert_int_equal(worlds.at[0].world.silent.count, 0);
        assert_int_equal(worlds.at[0].world.unusable.count, count - 1);
        assert_int_equal(worlds.unusable.count, count > 1 ? 2 : 0);
        array_each (finding, &worlds.unusable) {
            bool first = finding == worlds.unusable.at;
            assert_string_equal(finding->nodes, first ? "n[2-3]" : "n4");
            assert_contains(finding->summary, first ? "different snapshot formats" : "damaged");
            assert_false(finding_is_fault(finding));
        }
    }
}
