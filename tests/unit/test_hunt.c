#include "cli/hunt/bandwidth.h"
#include "cli/hunt/search.h"
#include "cli/hunt/sweep.h"
#include "support.h"

/* What makes the simulated program fail. Rates are in percent. */
static struct world {
    const char *bad, *pair;  /* places: any of the first, or all of the second */
    int rate, background;    /* with those, and anywhere */
    uint64_t least, too_big; /* it cannot run on fewer; it fails from this many */
    uint64_t company;        /* a bad node fails only in a run this large */
    int per_node;
} world;
static struct node_set node_set;
static size_t trials_run;

static void make_node_set(int nodes, int module_size)
{
    free(node_set.at);
    node_set = (struct node_set){0};
    for (int i = 0; i < nodes; i++) {
        char name[16], module[16];
        snprintf(name, sizeof name, "n%d", i);
        snprintf(module, sizeof module, "m%d", module_size ? i / module_size : 0);
        node_set_add(&node_set, name, module_size ? module : "");
    }
    node_set_finish(&node_set);
}

static bool simulate(void *context, struct trial *trials, size_t count)
{
    auto_ranges struct ranges bad = {0}, pair = {0}, busy = {0};
    ranges_parse(&bad, world.bad);
    ranges_parse(&pair, world.pair);
    for (struct trial *trial = trials; trial < trials + count; trial++) {
        uint64_t size = ranges_size(&trial->nodes);
        bool hit = (ranges_overlap(&bad, &trial->nodes) && size >= world.company) ||
                   (pair.count && ranges_overlap(&pair, &trial->nodes) == ranges_size(&pair));
        bool failed = (hit && (int)random_below(100) < (world.rate ? world.rate : 100)) ||
                      (int)random_below(100) < world.background ||
                      (world.too_big && size >= world.too_big);
        for (uint64_t i = 0; world.per_node && i < size; i++)
            failed |= (int)random_below(100) < world.per_node;
        assert_true(size >= world.least && size > 0);
        assert_true(context || !ranges_overlap(&busy, &trial->nodes));
        ranges_add_all(&busy, &trial->nodes);
        trial->outcome = failed ? OUTCOME_CRASH : OUTCOME_OK;
    }
    return true;
}

/* "CODE@NODES" for each finding. */
static const char *written(struct findings *found)
{
    struct buf text = {0};
    array_each (finding, found) {
        buf_separate(&text, " ");
        buf_printf(&text, "%s%s%s", finding->code, text_or(finding->nodes, NULL) ? "@" : "",
                   text_or(finding->nodes, ""));
    }
    findings_free(found);
    return kept(buf_take(&text));
}

static const char *hunted(struct world given)
{
    CLEANUP(hunt_free)
    struct hunt hunt = {&node_set, given.least ? given.least : 1, 0.95, 300, simulate};
    struct findings found = {0};
    world = given;
    hunt_search(&hunt);
    hunt_findings(&hunt, &found);
    trials_run = hunt.trials.count;
    return written(&found);
}

TEST(test_one_bad_module_among_36_takes_at_most_12_trials)
{
    make_node_set(972, 27);
    for (int m = 0; m < 36; m++) {
        assert_string_equal(hunted((struct world){format("%d-%d", 27 * m, 27 * m + 26)}),
                            format("module.failing@n[%d-%d]", 27 * m, 27 * m + 26));
        assert_in_range(trials_run, 1, 12);
    }
}

TEST(test_one_bad_node_among_10000_takes_at_most_20_trials)
{
    for (int round = 0; round < 24; round++) {
        uint32_t bad = random_below(10000);
        if (round % 12 == 0)
            make_node_set(10000, round ? 27 : 0);
        assert_string_equal(hunted((struct world){format("%u", bad)}),
                            format("node.failing@n%u", bad));
        assert_in_range(trials_run, 1, 20);
    }
}

TEST(test_several_culprits_a_pair_and_a_node_that_needs_a_partner_are_each_identified)
{
    make_node_set(32, 4);
    assert_string_equal(hunted((struct world){"3,8-11,29"}),
                        "node.failing@n3 module.failing@n[8-11] node.failing@n29");
    assert_string_equal(hunted((struct world){"4,6"}), "node.failing@n4 node.failing@n6");
    assert_string_equal(hunted((struct world){.pair = "5,22"}), "node.failing-pair@n[5,22]");
    for (int bad = 0; bad < 32; bad++) {
        assert_string_equal(hunted((struct world){format("%d", bad), .company = 2}),
                            format("node.failing@n%d", bad));
        assert_string_equal(
            hunted((struct world){format("%d-%d", bad / 4 * 4, bad / 4 * 4 + 3), .company = 2}),
            format("module.failing@n[%d-%d]", bad / 4 * 4, bad / 4 * 4 + 3));
    }
}

TEST(test_the_big_job_finds_its_module_by_leaving_modules_out)
{
    make_node_set(972, 27);
    for (int m = 0; m < 36; m += 5) {
        assert_string_equal(
            hunted((struct world){format("%d-%d", 27 * m, 27 * m + 26), .least = 640}),
            format("module.failing@n[%d-%d]", 27 * m, 27 * m + 26));
        assert_in_range(trials_run, 1, 16);
    }
    make_node_set(8, 4);
    for (int bad = 0; bad < 8; bad++)
        for (uint64_t least = 2; least < 8; least++)
            assert_string_equal(hunted((struct world){format("%d", bad), .least = least}),
                                format("node.failing@n%d", bad));
}

TEST(test_a_program_that_fails_everywhere_or_nowhere_blames_no_node)
{
    int blamed = 0;
    make_node_set(32, 4);
    for (uint64_t least = 0; least < 30; least += 14) {
        assert_string_equal(hunted((struct world){.least = least}), "hunt.nowhere");
        assert_string_equal(hunted((struct world){.background = 100, .least = least}),
                            "hunt.everywhere");
    }
    assert_string_equal(hunted((struct world){.too_big = 10}), "hunt.needs-many");
    for (int round = 0; round < 200; round++)
        blamed += strstr(hunted((struct world){.background = 10 + round % 80}), ".failing") != NULL;
    assert_in_range(blamed, 0, 4);
}

TEST(test_a_fault_that_shows_in_three_runs_of_ten_is_found)
{
    int found = 0, wrong = 0;
    make_node_set(128, 8);
    for (int round = 0; round < 200; round++) {
        uint32_t first = round % 2 ? random_below(128) : 8 * random_below(16),
                 last = first + (round % 2 ? 0 : 7);
        const char *right = round % 2 ? format("node.failing@n%u", first)
                                      : format("module.failing@n[%u-%u]", first, last);
        const char *said = hunted((struct world){format("%u-%u", first, last), .rate = 30});
        found += text_equal(said, right);
        wrong += !text_equal(said, right) && strstr(said, ".failing");
    }
    print_message("# found %d of 200, and was wrong in %d\n", found, wrong);
    assert_in_range(found, 180, 200);
    assert_in_range(wrong, 0, 6);
}

static const char *swept(struct world given)
{
    CLEANUP(trials_free) struct trials trials = {0};
    struct findings found = {0};
    world = given;
    sweep_plan(&node_set, (struct sweep_sizes){2, 26, 4}, 12, random_below(UINT32_MAX), &trials);
    simulate(&trials, trials.at, trials.count);
    sweep_conclude(&node_set, &trials, &found);
    return written(&found);
}

TEST(test_a_sweep_distinguishes_its_three_explanations)
{
    static const struct {
        struct world world;
        const char *verdict;
        int least;
    } cases[] = {{{"13"}, "sweep.nodes@n13", 30},
                 {{"8-11", .rate = 70}, "sweep.nodes@n[8-11]", 22},
                 {{.too_big = 12}, "sweep.size", 30},
                 {{.per_node = 5}, "sweep.chance", 20},
                 {{0}, "sweep.clean", 30},
                 {{.background = 100}, "sweep.anywhere", 30}};
    make_node_set(32, 4);
    for (size_t i = 0; i < COUNT(cases); i++) {
        int right = 0, unclear = 0;
        for (int round = 0; round < 30; round++) {
            const char *said = swept(cases[i].world);
            right += text_equal(said, cases[i].verdict);
            unclear += text_equal(said, "sweep.unclear");
        }
        print_message("# %s: %d right and %d unclear of 30\n", cases[i].verdict, right, unclear);
        assert_in_range(right, cases[i].least, 30);
        assert_in_range(right + unclear, 26, 30);
    }
}

TEST(test_only_a_link_that_is_slow_every_time_is_named)
{
    struct bandwidths bandwidths = {0};
    struct findings found = {0};
    for (int run = 0; run < 3; run++)
        for (int i = 0; i < 6; i++)
            bandwidths_read(&bandwidths,
                            format("noise\nprobe n%d - %d\nprobe n%d n%d %d\n", i,
                                   i == 1 && run ? 10 : 900, i, (i + 1) % 6, i == 4 ? 10 : 100));
    bandwidths_judge(&bandwidths, &found);
    assert_string_equal(written(&found), "node.slow@n[4-5]");
    free(bandwidths.at);
}
