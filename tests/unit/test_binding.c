/* Binding verdicts on CPU masks, on captured topologies. */
#include "binding/allocation.h"
#include "binding/survey.h"
#include "binding_fixture.h"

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
TEST_UNLESS(data_missing, test_it_fires_exactly_when_some_rank_can_have_no_core)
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
        unsigned used = 0;
        for (int i = 0; i < ranks; i++)
            used |= usable[i];
        const char *said = verdict_on("0-4", buf_text(&masks));
        assert_int_equal(*said != '\0', unseated > 0);
        assert_int_equal(text_after(said, "shared-core") != NULL,
                         unseated && used != (1U << CORES) - 1);
    }
}

TEST(test_a_topology_that_is_missing_or_not_xml_is_refused)
{
    machine_free(&machine);
    assert_int_equal(machine_load(&machine, scratch("machine.xml")), -EINVAL);
    scratch_write("machine.xml", "two sockets\n");
    assert_int_equal(machine_load(&machine, scratch("machine.xml")), -EINVAL);
}

static const char *const all_machines[] = {"amd-epyc-2s24c2t-8numa",
                                           "amd-opteron-4s12c-sparse-numa",
                                           "arm-2s64c-4numa",
                                           "intel-2s-no-cpu0",
                                           "intel-2s8c2t",
                                           "intel-4s2c2t-offline-cpus",
                                           "intel-hybrid-6p8e",
                                           "knl-1s64c4t",
                                           "knl-snc4-mcdram-reduced",
                                           "power9-2s-gpu-numa"};

static uint32_t any_cpu_of(const struct core *core)
{
    const struct range *range = &core->cpus.at[random_below((uint32_t)core->cpus.count)];
    return range->first + random_below(range->last - range->first + 1);
}

/* Up to 40 ranks, each on a core of its own or on one of its threads. One core is left spare. */
static void place_at_random(void)
{
    size_t cores = machine.cores.count, first = random_below((uint32_t)cores),
           ranks = 2 + random_below((uint32_t)min64((int64_t)cores - 2, 39));
    placement_free(&placement);
    machine_all_cpus(&machine, &placement.allocated);
    for (size_t i = 0; i < ranks; i++) {
        const struct core *core = &machine.cores.at[(first + i) % cores];
        struct placed_rank *rank = array_push(&placement);
        uint32_t cpu = any_cpu_of(core);
        rank->rank = (uint32_t)i;
        random_below(2) ? ranges_add_all(&rank->cpus, &core->cpus)
                        : ranges_add(&rank->cpus, cpu, cpu);
    }
}

static const struct core *core_under(size_t rank)
{
    return &machine.cores.at[machine.core_of[placement.at[rank].cpus.at[0].first]];
}

/* A core that no rank has, in another domain than this rank's. */
static const struct core *far_from(size_t rank)
{
    const struct core *far = NULL;
    array_each (core, &machine.cores) {
        bool fits = core->domain >= 0 && core_under(rank)->domain >= 0 &&
                    core->domain != core_under(rank)->domain;
        array_each (other, &placement)
            fits &= !ranges_overlap(&other->cpus, &core->cpus);
        far = fits ? core : far;
    }
    return far;
}

TEST_UNLESS(data_missing,
            test_on_every_machine_a_rank_a_core_is_quiet_and_each_planted_fault_is_found)
{
    int numa_faults = 0;
    for (size_t round = 0; round < 30 * COUNT(all_machines); round++) {
        if (round % 30 == 0)
            load(all_machines[round / 30]);
        place_at_random();
        assert_string_equal(verdict(), "");
        struct placed_rank *victim = &placement.at[1];
        const char *own = kept(ranges_text(&victim->cpus));
        const struct core *far = far_from(1);
        if (far) {
            ranges_add_all(&victim->policy, &machine.domains.at[far->domain].nodes);
            assert_string_equal(verdict(), "remote-memory/1");
            ranges_free(&victim->policy);
            ranges_add_all(&victim->cpus, &far->cpus);
            assert_string_equal(verdict(), "split-numa/1");
            machine_all_cpus(&machine, &victim->cpus);
            assert_string_equal(verdict(), "!unbound/1");
            numa_faults++;
        }
        uint32_t sibling = any_cpu_of(core_under(0));
        ranges_free(&victim->cpus);
        ranges_add(&victim->cpus, sibling, sibling);
        assert_string_equal(verdict(), "shared-core/0-1");

        ranges_free(&victim->cpus);
        ranges_parse(&victim->cpus, own);
        placement.asked.bind = format("quiet,map_cpu:%u", sibling);
        assert_contains(verdict(), "not-as-asked/");
        placement.asked.bind = NULL;
        for (uint64_t i = 0; i < ranges_size(&victim->cpus); i++)
            keep_busy(1, own);
        assert_string_equal(verdict(), "");
        keep_busy(1, own);
        assert_string_equal(verdict(), "oversubscribed/1");
    }
    assert_true(numa_faults > 100);
}

/* Places ranks in a job that has these of Slurm's cores, and returns the CPUs that are its own. */
static const char *allocate(const char *cores, int64_t cpu_count, const char *masks)
{
    CLEANUP(cpu_allocation_free) struct cpu_allocation allocation = {.cpu_count = cpu_count};
    auto_ranges struct ranges launched = {0};
    place("", masks);
    ranges_parse(&allocation.cores, cores);
    ranges_parse(&allocation.job_cores, cores);
    array_each (rank, &placement)
        ranges_add_all(&launched, &rank->cpus);
    placement.threads_as_cores = cpu_allocation_resolve(&machine, &allocation, &launched,
                                                        &placement.allocated, &placement.job_cpus);
    return kept(ranges_text(&placement.allocated));
}

TEST_UNLESS(data_missing, test_a_node_defined_by_its_cpu_count_alone_has_no_idle_core_invented)
{
    load("intel-2s8c2t");
    assert_string_equal(allocate("0-1", 2, "0 16"), "0,16");
    assert_string_equal(verdict(), "");
    assert_string_equal(allocate("18-21", 4, "9 25 10 26"), "9-10,25-26");
    assert_string_equal(verdict(), "");
    assert_string_equal(allocate("2-4", 3, "1 17"), "1-2,17");
    assert_string_equal(verdict(), "shared-core/0-1");
    assert_contains(found.at[0].summary, "while allocated CPU 2 idles");
    assert_contains(found.at[0].advice, "--cpus-per-task=2");
}

TEST_UNLESS(data_missing, test_the_same_masks_are_a_fault_where_slurm_gave_two_whole_cores)
{
    load("intel-2s8c2t");
    assert_string_equal(allocate("0-1", 4, "0 16"), "0-1,16-17");
    assert_string_equal(verdict(), "shared-core/0-1");
    assert_null(strstr(found.at[0].advice, "--cpus-per-task"));
}

TEST_UNLESS(data_missing, test_each_definition_of_a_node_gives_the_cpus_that_slurm_means)
{
    static const struct {
        const char *machine, *cores;
        int64_t cpu_count;
        const char *masks, *cpus;
    } cases[] = {
        {"intel-2s8c2t", "4-5", 2, "4,20 4,20", "4-5,20-21"},   /* CPUs= counts cores */
        {"intel-2s8c2t", "4-5", 2, "2 18", "2,18"},             /* ThreadsPerCore=1 in 22.05 */
        {"intel-2s8c2t", "4-5", 2, "4 4", "4-5"},               /* ThreadsPerCore=1 in 26.05 */
        {"intel-2s8c2t", "4-5", 4, "0-31", "4-5,20-21"},        /* task/none */
        {"intel-2s8c2t", "4-5", 2, "0-31", ""},                 /* task/none, and no evidence */
        {"intel-2s8c2t", "4-5", 4, "9", ""},                    /* an unknown translation */
        {"knl-1s64c4t", "2-3", 4, "1 65", "1,65,129,193"},      /* ThreadsPerCore=2 of 4 */
        {"arm-2s64c-4numa", "127-128", 2, "0", "0,127"},        /* config_overrides: more cores */
        {"arm-2s64c-4numa", "3", 2, "6-7", "6-7"},              /* config_overrides: more threads */
        {"arm-2s64c-4numa", "2-5", 4, "2 2", "2-5"},            /* cores 0-1 are specialised */
        {"amd-epyc-2s24c2t-8numa", "5-6", 4, "5", "5-6,53-54"}, /* l3cache_as_socket, or not */
        {"intel-hybrid-6p8e", "4-5", 4, "8-9", "8-11"},         /* efficiency cores left out */
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        load(cases[i].machine);
        assert_string_equal(allocate(cases[i].cores, cases[i].cpu_count, cases[i].masks),
                            cases[i].cpus);
    }
}

/* A model of slurmd on a machine whose cores are all alike. */
static uint32_t cpu_at(size_t index, size_t threads)
{
    auto_ranges struct ranges first = {0}, none = {0};
    index %= machine.cores.count * threads;
    ranges_add_except(&first, &machine.cores.at[index / threads].cpus, &none, index % threads + 1);
    return first.at[first.count - 1].last;
}

TEST_UNLESS(data_missing, test_a_cpu_is_never_called_the_jobs_unless_slurm_gave_it)
{
    static const char *const machines[] = {"intel-2s8c2t", "amd-epyc-2s24c2t-8numa", "knl-1s64c4t",
                                           "arm-2s64c-4numa"};
    for (size_t round = 0; round < 200 * COUNT(machines); round++) {
        if (round % 200 == 0)
            load(machines[round / 200]);
        auto_ranges struct ranges given = {0}, mask = {0};
        size_t threads = ranges_size(&machine.cores.at[0].cpus),
               width = (size_t)max64((int64_t)threads >> random_below(3), 1),
               stride = random_below(2) ? width : threads, count = 1 + random_below(6),
               first = random_below((uint32_t)(machine.cores.count * threads / width));
        for (size_t i = 0; i < count * width; i++) {
            uint32_t cpu = cpu_at((first + i / width) * stride + i % width, threads);
            ranges_add(&given, cpu, cpu);
            if (!i || random_below(2))
                ranges_add(&mask, cpu, cpu);
        }
        bool bound = random_below(4);
        if (!bound)
            machine_all_cpus(&machine, &mask);
        allocate(format("%zu-%zu", first, first + count - 1),
                 (int64_t)(random_below(2) ? count * width : count), kept(ranges_text(&mask)));
        assert_int_equal(ranges_overlap(&placement.allocated, &given),
                         ranges_size(&placement.allocated));
        if (bound)
            assert_int_equal(ranges_overlap(&placement.allocated, &mask), ranges_size(&mask));
    }
}

TEST_UNLESS(data_missing, test_a_span_that_is_meant_or_cannot_be_helped_is_quiet)
{
    load("amd-epyc-2s24c2t-8numa");
    assert_string_equal(verdict_on("0-47", "0-23 24-47"), "");
    assert_string_equal(verdict_on("0-11", "0-3 4-7 8-11"), "");
    assert_string_equal(verdict_on("0-17", "0-3 4-7 8-11"), "split-numa/1");
    place("0-47", "0-47");
    placement.asked.cpus_per_task = 48;
    assert_string_equal(verdict(), "");
    place("0-47", "0,24");
    ranges_parse(&placement.at[0].launched, "0-47");
    keep_busy(0, "0 24");
    assert_string_equal(verdict(), "");
}

TEST_UNLESS(data_missing, test_ranks_of_one_task_are_judged_on_its_cpus_as_a_whole)
{
    load("intel-2s8c2t");
    place("0-31", "0-31 0-31");
    placement.asked.bind = "quiet,cores";
    placement.ranks_per_task = 2;
    keep_busy(0, "0-31");
    keep_busy(1, "0-31");
    assert_string_equal(verdict(), "");

    place("0-7", "0 0 0 0");
    placement.ranks_per_task = 4;
    for (size_t rank = 0; rank < 4; rank++)
        keep_busy(rank, "0");
    assert_string_equal(verdict(), "shared-core/0-3");
    assert_contains(found.at->advice, "--cpus-per-task=4");
    assert_null(strstr(found.at->advice, "--cpu-bind"));
}

TEST_UNLESS(data_missing, test_floating_is_a_warning_only_if_binding_was_asked_for)
{
    load("intel-2s8c2t");
    assert_string_equal(verdict_on("0-31", "0-31 0-31"), "!unbound/0-1");
    placement.asked.bind = "quiet,cores";
    assert_string_equal(verdict(), "unbound/0-1");
}

TEST_UNLESS(data_missing, test_masks_are_held_to_each_way_of_asking)
{
    static const struct {
        struct asked asked;
        const char *right, *wrong;
    } cases[] = {
        {{"quiet,mask_cpu:0x3,0x10000"}, "0-1 16 0-1", "0-1 17 0-1"},
        {{"verbose,cores"}, "0,16 1,17", "0,16 1-2"},
        {{"quiet,threads", 2}, "0,16 1-2", "0,16 1"},
        {{NULL, 2, true}, "0-1 2-3", "0-1 2,18"},
    };
    load("intel-2s8c2t");
    for (size_t i = 0; i < 2 * COUNT(cases); i++) {
        place("0-7,16-23", i % 2 ? cases[i / 2].wrong : cases[i / 2].right);
        placement.asked = cases[i / 2].asked;
        verdict();
        const struct finding *finding = findings_find(&found, "binding.not-as-asked");
        assert_string_equal(finding ? finding->ranks : "", i % 2 ? "1" : "");
    }
}

TEST_UNLESS(data_missing, test_most_of_a_ranks_own_pages_on_another_node_are_remote)
{
    static const char *const cases[][2] = {
        {"7f default anon=90000 dirty=90000 N0=10000 N1=80000 kernelpagesize_kB=4",
         "remote-memory/0"},
        {"7f default anon=90000 N0=80000 N1=10000 kernelpagesize_kB=4", ""},
        {"7f default anon=100 N1=100 kernelpagesize_kB=4", ""},
        {"7f default file=/a\\040N1=9 mapped=90000 N1=90000 kernelpagesize_kB=4", ""},
        {"7f interleave:0-1 anon=90000 N0=40000 N1=50000 kernelpagesize_kB=4", ""},
        {"7e default anon=1 N0=1\n7f bind:1 anon=100 N1=100 kernelpagesize_kB=4",
         "remote-memory/0"},
        {"7f prefer (many):0-1 anon=100 N1=100 kernelpagesize_kB=4", ""},
    };
    load("intel-2s8c2t");
    for (size_t i = 0; i < COUNT(cases); i++) {
        place("0-31", "0");
        survey_parse_memory((char *)format("%s", cases[i][0]), &placement.at[0]);
        assert_string_equal(verdict(), cases[i][1]);
        for (int round = 0; round < 300; round++)
            survey_parse_memory((char *)random_damage(cases[i][0]), &placement.at[0]);
        verdict();
    }
}
