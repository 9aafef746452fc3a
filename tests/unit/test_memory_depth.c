#include "fake_node.h"

#define auto_state CLEANUP(check_state_free) struct check_state
#define IN_PIECES                                                                                  \
    "Node 0, zone DMA 1 0 1 0 2 1 1 0 9 9 9\nNode 0, zone Normal 9999 999 99 9 9 9 9 9 3 1 0\n"
#define IN_BLOCKS "Node 0, zone Normal 9999 999 99 9 9 9 9 9 0 1 2\n"

/* A node with 64 GB. */
static void meminfo(int64_t available, const char *more)
{
    scratch_write("proc/meminfo", format("MemTotal: 67108864 kB\nMemAvailable: %lld kB\n%s",
                                         (long long)(available / KB), more));
}

static void numa(int id, int gigabytes, const char *cpus)
{
    scratch_write(format("sys/devices/system/node/node%d/meminfo", id),
                  format("\nNode %d MemTotal: %d kB\n", id, gigabytes << 20));
    scratch_write(format("sys/devices/system/node/node%d/cpulist", id), cpus);
}

TEST_UNLESS(data_missing, test_captured_machines_raise_only_what_is_wrong_with_them)
{
    static const char *const trees[] = {"gpu-8x-ndr", "hfi1-mlx4-mlx5", "intel-2s8c2t",
                                        "mlx4-edac-3numa", "power9-2s-gpu-numa"};
    static const char *const names[] = {"capacity", "fragmentation", "hugepages",
                                        "pressure", "overcommit",    "ecc",
                                        "counters", "ethernet",      "contexts"};
    auto_buf struct buf found = {0};
    for (size_t i = 0; i < COUNT(trees); i++)
        for (size_t j = 0; j < COUNT(names); j++) {
            const struct check_result *result =
                look_under(data_path(format("nodes/%s", trees[i])), names[j]);
            if (result->status > CHECK_OK)
                buf_printf(&found, "%s: %s\n", trees[i], verdict(result));
        }
    assert_string_equal(buf_text(&found), "mlx4-edac-3numa: warn memory.fragmented/unknown\n"
                                          "mlx4-edac-3numa: fail memory.ecc/node\n");
    assert_string_equal(look_under(data_path("nodes/intel-2s8c2t"), "hugepages")->detail,
                        "4096 of 4096 free");
    assert_int_equal(
        check_reading(look_under(data_path("nodes/mlx4-edac-3numa"), "ecc"), "ecc_corrected"), 1);
}

TEST_UNLESS(data_missing, test_captured_free_lists_of_every_shape_are_counted)
{
    static const char *const files[][2] = {{"power9-13col", "143 free blocks of order 8"},
                                           {"highmem", "169 free blocks of order 8"},
                                           {"x86-fragmented", "472 free blocks of order 8"}};
    for (size_t i = 0; i < COUNT(files); i++) {
        scratch_write("proc/buddyinfo",
                      data_text(format("nodes/single-files/buddyinfo-%s", files[i][0])));
        assert_verdict(look("fragmentation"), "ok");
        assert_string_equal(look("fragmentation")->detail, files[i][1]);
    }
}

static const struct check_result *capacity_of(struct check_state *history, int gigabytes)
{
    scratch_write("proc/meminfo",
                  format("MemTotal: %d kB\nMemFree: 9 kB\nMemAvailable: 9 kB\n", gigabytes << 20));
    return look_again("capacity", history, 0);
}

TEST(test_a_node_that_was_always_under_real_memory_passes_until_it_loses_some)
{
    auto_state history = {.real_memory = 256 * GB};
    assert_verdict(capacity_of(&history, 240), "ok");
    assert_verdict(capacity_of(&history, 238), "ok");
    assert_verdict(capacity_of(&history, 232), "fail memory.missing/node");
    history.real_memory = 232 * GB;
    assert_verdict(capacity_of(&history, 232), "ok");
}

TEST(test_a_smaller_cloud_instance_on_the_same_disk_has_lost_no_memory)
{
    auto_state history = {.real_memory = 256 * GB};
    scratch_write("sys/class/dmi/id/product_uuid", "a\n");
    assert_verdict(capacity_of(&history, 256), "ok");
    assert_verdict(capacity_of(&history, 240), "fail memory.missing/node");
    scratch_write("sys/class/dmi/id/product_uuid", "b\n");
    assert_verdict(capacity_of(&history, 240), "ok");
}

TEST(test_reserved_huge_pages_are_not_missing_memory)
{
    auto_state history = {.real_memory = 65 * GB};
    meminfo(40 * GB, "");
    assert_verdict(look_again("capacity", &history, 0), "ok");
    meminfo(40 * GB, "Hugetlb: 16777216 kB\n");
    assert_verdict(look_again("capacity", &history, 0), "ok");
}

TEST(test_a_small_numa_node_warns_unless_it_has_no_cpus_or_never_had_memory)
{
    meminfo(60 * GB, "");
    numa(0, 93, "0-7\n");
    numa(1, 96, "8-15\n");
    numa(2, 16, "\n");
    numa(3, 0, "16-23\n");
    assert_verdict(look("capacity"), "ok");
    numa(0, 80, "0-7\n");
    assert_verdict(look("capacity"), "warn memory.missing/node");
}

TEST(test_a_numa_node_that_shrinks_warns)
{
    auto_state history = {0};
    meminfo(60 * GB, "");
    numa(0, 64, "0-7\n");
    assert_verdict(look_again("capacity", &history, 0), "ok");
    numa(0, 0, "0-7\n");
    assert_verdict(look_again("capacity", &history, 0), "warn memory.missing/node");
}

TEST(test_fragmentation_warns_unless_page_cache_or_a_job_explains_it)
{
    meminfo(60 * GB, "");
    scratch_write("proc/buddyinfo", IN_BLOCKS);
    assert_verdict(look("fragmentation"), "ok");
    scratch_write("proc/buddyinfo", IN_PIECES);
    assert_verdict(look("fragmentation"), "warn memory.fragmented/unknown");
    meminfo(60 * GB, "Cached: 50000000 kB\n");
    assert_verdict(look("fragmentation"), "ok");
    meminfo(60 * GB, "");
    fake_step(7);
    assert_verdict(look("fragmentation"), "busy");
}

TEST(test_fragmentation_fails_only_after_compaction_and_with_nothing_of_users_there)
{
    auto_state history = {0};
    configure("compact = on");
    meminfo(60 * GB, "");
    scratch_write("proc/buddyinfo", IN_PIECES);
    assert_verdict(look_again("fragmentation", &history, 0), "warn memory.fragmented/unknown");
    history.compacted = true;
    assert_verdict(look_again("fragmentation", &history, 0), "fail memory.fragmented/node");
    meminfo(50 * GB, "Shmem: 9000000 kB\n");
    assert_verdict(look_again("fragmentation", &history, 0), "warn memory.fragmented/unknown");
    scratch_write("proc/buddyinfo", IN_BLOCKS);
    assert_verdict(look_again("fragmentation", &history, 0), "ok");
    assert_false(history.compacted);
}

TEST(test_damaged_free_lists_are_never_a_fault)
{
    scratch_write("proc/buddyinfo", "Node 0, zone Normal 1 2\n");
    assert_verdict(look("fragmentation"), UNKNOWN);
    for (int i = 0; i < 300; i++) {
        scratch_write("proc/buddyinfo", random_damage(IN_PIECES));
        assert_int_not_equal(look("fragmentation")->status, CHECK_FAIL);
    }
}

TEST(test_huge_pages_that_are_held_or_were_never_found_warn)
{
    meminfo(50 * GB, "HugePages_Total: 100\nHugePages_Free: 90\nHugepagesize: 2048 kB\n");
    scratch_write("proc/cmdline", "quiet hugepages=100 hugepagesz=1G hugepages=4\n");
    scratch_write("sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages", "4\n");
    scratch_write("sys/kernel/mm/hugepages/hugepages-1048576kB/free_hugepages", "4\n");
    assert_verdict(look("hugepages"), "ok");
    scratch_write("sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages", "3\n");
    assert_verdict(look("hugepages"), "warn memory.hugepages/node");
    scratch_remove("proc/cmdline");
    meminfo(50 * GB, "HugePages_Total: 100\nHugePages_Free: 10\nHugepagesize: 2048 kB\n");
    assert_verdict(look("hugepages"), "warn memory.hugepages/unknown");
    fake_step(7);
    assert_verdict(look("hugepages"), "busy");
}

TEST(test_pressure_warns_unless_it_is_over_or_a_job_has_just_ended)
{
    auto_state history = {0};
    struct check_pass with_job = {
        .config = &config, .state = &history, .now = 30 * SECOND, .job_running = true, .root = -1};
    struct check_result result;
    check_run(check_find("pressure"), &with_job, &result);
    scratch_write("proc/pressure/memory",
                  "some avg10=50.00 avg60=50.00\nfull avg10=0.10 avg60=40.00\n");
    assert_verdict(look("pressure"), "ok");
    scratch_write("proc/pressure/memory", "full avg10=45.10 avg60=40.00\n");
    assert_verdict(look_again("pressure", &history, 40 * SECOND), "busy");
    assert_verdict(look_again("pressure", &history, MINUTE), "warn memory.pressure/unknown");
}

TEST(test_swapping_warns_only_when_it_goes_both_ways)
{
    auto_state history = {0};
    scratch_write("proc/vmstat", "pswpin 900000\npswpout 900000\n");
    assert_verdict(look_again("pressure", &history, 0), "ok");
    scratch_write("proc/vmstat", "pswpin 990000\npswpout 900000\n");
    assert_verdict(look_again("pressure", &history, MINUTE), "ok");
    scratch_write("proc/vmstat", "pswpin 1090000\npswpout 990000\n");
    assert_verdict(look_again("pressure", &history, 2 * MINUTE), "warn memory.pressure/unknown");
    assert_verdict(look_again("pressure", &history, 3 * MINUTE), "ok");
}

TEST(test_the_commit_limit_matters_only_with_strict_overcommit)
{
    meminfo(60 * GB, "CommitLimit: 33554432 kB\nCommitted_AS: 1000000 kB\n");
    scratch_write("proc/sys/vm/overcommit_memory", "0\n");
    assert_verdict(look("overcommit"), "ok");
    scratch_write("proc/sys/vm/overcommit_memory", "2\n");
    assert_verdict(look("overcommit"), "warn memory.overcommit/site");
    meminfo(60 * GB, "CommitLimit: 60000000 kB\nCommitted_AS: 1000000 kB\n");
    assert_verdict(look("overcommit"), "ok");
}

static const struct check_result *corrected(struct check_state *history, int count, int64_t now)
{
    scratch_write("sys/devices/system/edac/mc/mc0/ue_count", "0\n");
    scratch_write("sys/devices/system/edac/mc/mc0/ce_count", format("%d\n", count));
    return look_again("ecc", history, now);
}

TEST(test_corrected_errors_warn_by_their_rate_and_not_their_number)
{
    auto_state history = {0};
    for (int i = 0; i < 30; i++)
        assert_verdict(corrected(&history, 5000 + 10 * i, 10 * MINUTE * i), "ok");
    assert_verdict(corrected(&history, 6000, 5 * HOUR), "warn memory.ecc/node");
    assert_verdict(corrected(&history, 6000, 5 * HOUR + 30 * MINUTE), "warn memory.ecc/node");
    assert_verdict(corrected(&history, 6000, 6 * HOUR), "ok");
}

TEST(test_a_slow_leak_is_reported_with_its_rate)
{
    auto_state history = {0};
    const struct check_result *result = NULL;
    for (int64_t hour = 0; hour < 240; hour += 2) {
        meminfo(60 * GB - hour * 10 * MB, "");
        result = look_again("leak", &history, hour * HOUR);
    }
    assert_verdict(result, "warn memory.leak/node");
    assert_in_range(finding_evidence(result->findings.at, "bytes_per_day")->number, 220 * MB,
                    260 * MB);
    meminfo(60 * GB, "");
    assert_verdict(look_again("leak", &history, 241 * HOUR), "ok");
}

TEST(test_one_step_up_noise_and_users_files_are_no_leak)
{
    auto_state history = {0};
    for (int64_t hour = 0; hour < 200; hour++) {
        int64_t files = hour * 100 * MB, service = hour > 50 ? 8 * GB : 0;
        meminfo(60 * GB - files - service - random_below(300) * MB,
                format("Shmem: %lld kB\n", (long long)(files / KB)));
        assert_verdict(look_again("leak", &history, hour * HOUR), "ok");
    }
}
