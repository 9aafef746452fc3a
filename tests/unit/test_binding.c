#include "binding/binding.h"
#include "support.h"

static struct machine machine;

static void load(const char *name)
{
    machine_free(&machine);
    assert_int_equal(machine_load(&machine, data_path(format("topologies/%s.xml", name))), 0);
}

/* The summary of the shared-core finding, or "". The ranks' CPU lists are separated by spaces. */
static const char *judged(const char *allocated, const char *masks)
{
    CLEANUP(placement_free) struct placement placement = {0};
    auto_findings struct findings found = {0};
    assert_int_equal(ranges_parse(&placement.allocated, allocated), 0);
    for (char *rest = (char *)format("%s", masks), *mask; (mask = strsep(&rest, " "));) {
        struct placed_rank *rank = array_push(&placement);
        rank->rank = (uint32_t)placement.count - 1;
        assert_int_equal(ranges_parse(&rank->cpus, mask), 0);
    }
    binding_judge(&machine, &placement, &found);
    const struct finding *finding = findings_find(&found, "binding.shared-core");
    return format("%s", finding ? finding->summary : "");
}

TEST_UNLESS(data_missing, test_two_ranks_on_one_cpu_while_another_idles_are_named)
{
    load("arm-2s64c-4numa");
    assert_string_equal(judged("0-2", "2 0 0"),
                        "ranks 1-2 share CPU 0 while allocated CPU 1 idles");
}

TEST_UNLESS(data_missing, test_siblings_are_one_core_however_a_machine_numbers_them)
{
    static const char *const cases[][4] = {/* machine, allocation, siblings, no siblings */
                                           {"intel-2s8c2t", "0-31", "0 16", "0 1"},
                                           {"amd-epyc-2s24c2t-8numa", "0-95", "3 51", "3 4"},
                                           {"knl-1s64c4t", "0-255", "64 192", "64 65"},
                                           {"power9-2s-gpu-numa", "0-15", "0 1", "0 8"},
                                           {"intel-hybrid-6p8e", "0-19", "10 11", "12 13"}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        load(cases[i][0]);
        assert_contains(judged(cases[i][1], cases[i][2]), "ranks 0-1 share 1 core");
        assert_string_equal(judged(cases[i][1], cases[i][3]), "");
    }
}

TEST_UNLESS(data_missing, test_scattered_cpus_on_sixteen_different_cores_are_quiet)
{
    load("intel-2s8c2t");
    assert_string_equal(judged("0-31", "2 5 9 16 17 19 20 22 23 24 26 27 28 29 30 31"), "");
}

TEST_UNLESS(data_missing, test_sharing_that_wastes_no_core_is_quiet)
{
    load("intel-2s8c2t");
    assert_string_equal(judged("0-1,16-17", "0 16 1 17"), "");
    assert_string_equal(judged("0-1", "0-1 0-1 0-1"), "");
    assert_string_equal(judged("0-3", "0-3 0-3"), "");
    assert_string_equal(judged("0-3", "0-2 0-1 0"), "");
    assert_string_equal(judged("0-3", "5000 5000"), "");
}

TEST_UNLESS(data_missing, test_every_machine_has_its_cores_and_a_rank_on_each_is_quiet)
{
    static const struct {
        const char *name;
        size_t cores;
    } machines[] = {{"intel-4s2c2t-offline-cpus", 7},
                    {"intel-2s-no-cpu0", 17},
                    {"amd-opteron-4s12c-sparse-numa", 48},
                    {"knl-snc4-mcdram-reduced", 16},
                    {"arm-2s64c-4numa", 128}};
    for (size_t i = 0; i < COUNT(machines); i++) {
        auto_buf struct buf masks = {0};
        load(machines[i].name);
        assert_int_equal(machine.cores.count, machines[i].cores);
        array_each (core, &machine.cores) {
            buf_separate(&masks, " ");
            buf_puts(&masks, kept(ranges_text(&core->cpus)));
        }
        assert_string_equal(judged("0-255", buf_text(&masks)), "");
    }
}

/* By Hall's theorem, the ranks left without a core are the most by which any set of ranks
 * outnumbers the cores that it can use. */
TEST_UNLESS(data_missing, test_it_fires_exactly_when_a_better_placement_exists)
{
    enum { CORES = 5 };
    load("arm-2s64c-4numa");
    for (int round = 0; round < 1000; round++) {
        auto_buf struct buf masks = {0};
        unsigned usable[7];
        int ranks = 1 + (int)random_below(COUNT(usable)), unseated = 0;
        for (int i = 0; i < ranks; i++) {
            uint32_t a = random_below(CORES), b = random_below(CORES);
            usable[i] = 1U << a | 1U << b;
            buf_separate(&masks, " ");
            buf_printf(&masks, "%u,%u", a, b);
        }
        for (unsigned set = 0; set < 1U << ranks; set++) {
            unsigned cores = 0;
            for (int i = 0; i < ranks; i++)
                cores |= set >> i & 1 ? usable[i] : 0;
            unseated = (int)max64(unseated, __builtin_popcount(set) - __builtin_popcount(cores));
        }
        assert_int_equal(*judged("0-4", buf_text(&masks)) != '\0',
                         ranks - unseated < min64(ranks, CORES));
    }
}

TEST(test_a_topology_that_is_missing_or_not_xml_is_refused)
{
    machine_free(&machine);
    assert_int_equal(machine_load(&machine, scratch("machine.xml")), -EINVAL);
    scratch_write("machine.xml", "two sockets\n");
    assert_int_equal(machine_load(&machine, scratch("machine.xml")), -EINVAL);
}
