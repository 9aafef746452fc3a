#include "fake_node.h"
#include "procfs/meminfo.h"

static const struct check_result *look_at(const char *text)
{
    scratch_write("proc/meminfo", text);
    return look("memory");
}

/* A node with 1000 MB. */
static const struct check_result *look_with(int available_mb, const char *more)
{
    return look_at(
        format("MemTotal: 1024000 kB\nMemAvailable: %d kB\n%s", available_mb * 1024, more));
}

TEST_UNLESS(data_missing, test_healthy_machines_of_every_kind_pass)
{
    static const char *const files[] = {
        "single-files/meminfo-armv7",      "single-files/meminfo-i386-highmem",
        "single-files/meminfo-ia64-1500g", "single-files/meminfo-power7",
        "single-files/meminfo-s390x",      "intel-2s8c2t/proc/meminfo",
        "power9-2s-gpu-numa/proc/meminfo", "hfi1-mlx4-mlx5/proc/meminfo",
        "mlx4-edac-3numa/proc/meminfo"};
    for (size_t i = 0; i < COUNT(files); i++)
        assert_verdict(look_at(data_text(format("nodes/%s", files[i]))), "ok");
}

TEST(test_an_idle_node_with_under_a_tenth_available_fails)
{
    assert_verdict(look_with(100, ""), "ok");
    assert_verdict(look_with(99, ""), "fail memory.low/node");
}

TEST(test_the_minimum_is_a_size_or_a_share)
{
    configure("memory_min = 50M");
    assert_verdict(look_with(60, ""), "ok");
    configure("memory_min = 50%");
    assert_verdict(look_with(499, ""), "fail memory.low/node");
}

TEST(test_memory_that_a_running_job_holds_is_no_fault)
{
    fake_step(7);
    assert_verdict(look_with(1, ""), "busy");
}

TEST(test_a_users_memory_warns_and_roots_fails)
{
    fake_process((struct fake_process){.pid = 9, .uid = USER_ID, .resident = 900 * MB});
    assert_verdict(look_with(10, ""), "warn memory.low/job");
    assert_contains(look("memory")->findings.at[0].advice, "solver (pid 9)");
    fake_process((struct fake_process){.pid = 9, .uid = 0, .resident = 900 * MB});
    assert_verdict(look("memory"), "fail memory.low/node");
}

TEST(test_a_users_memory_only_warns_after_the_main_thread_has_exited)
{
    static const char leader[] = "Name:\tsolver\nState:\tZ (zombie)\nUid:\t1000\nThreads:\t2\n";
    scratch_write("proc/9/status", leader);
    scratch_write("proc/9/task/9/status", leader);
    assert_verdict(look_with(10, ""), "fail memory.low/node");
    scratch_write("proc/9/task/10/status", "State:\tR (running)\nVmRSS:\t921600 kB\n");
    assert_verdict(look("memory"), "warn memory.low/job");
}

TEST(test_memory_in_tmpfs_or_page_tables_only_warns)
{
    assert_verdict(look_with(10, "Shmem: 900000 kB\n"), "warn memory.low/job");
    assert_verdict(look_with(10, "PageTables: 900000 kB\n"), "warn memory.low/job");
}

static void zfs_arc(int64_t size, int64_t minimum)
{
    scratch_write("proc/spl/kstat/zfs/arcstats",
                  format("9 1 0x01 147 39984 5 6\nname                            type data\n"
                         "c_min                           4    %lld\n"
                         "l2_size                         4    999999999999\n"
                         "size                            4    %lld\n",
                         (long long)minimum, (long long)size));
}

TEST(test_the_zfs_arc_is_available_down_to_its_minimum)
{
    zfs_arc(900 * MB, 32 * MB);
    assert_verdict(look_with(10, ""), "ok");
    assert_int_equal(check_reading(look("memory"), "memory_available_bytes"), 878 * MB);
    assert_int_equal(check_reading(look_with(500, ""), "memory_available_bytes"), 1000 * MB);
    zfs_arc(900 * MB, 850 * MB);
    assert_verdict(look_with(10, ""), "fail memory.low/node");
    zfs_arc(MB, 32 * MB);
    assert_verdict(look_with(100, ""), "ok");
    scratch_write("proc/spl/kstat/zfs/arcstats", "\nsize 4 943718400\nc_min 4 lots\n");
    assert_verdict(look_with(10, ""), "fail memory.low/node");
}

TEST(test_reserved_huge_pages_are_not_missing_memory)
{
    assert_verdict(look_with(50, "HugePages_Total: 450\nHugepagesize: 2048 kB\n"), "ok");
    assert_verdict(look_with(50, "Hugetlb: 921600 kB\n"), "ok");
}

TEST(test_an_old_kernels_page_cache_counts_as_available)
{
    assert_verdict(look_at("MemTotal: 1000 kB\nMemFree: 1 kB\nCached: 900 kB\n"), "ok");
    assert_verdict(look_at("MemTotal: 1000 kB\nMemFree: 1 kB\nSwapCached: 900 kB\nCached: 1 kB\n"),
                   "fail memory.low/node");
}

TEST(test_malformed_meminfo_is_unknown)
{
    static const char *const texts[] = {"",
                                        "MemTotal: 1000 kB\n",
                                        "MemTotal: 0 kB\nMemAvailable: 0 kB\n",
                                        "MemTotal: 1000 kB\nMemAvailable: -5 kB\n",
                                        "MemTotal: 1000 kB\nMemAvailable: 2000 kB\n",
                                        "MemTotal: 1000 kB\nMemAvailable: 1 GB\n",
                                        "MemTotal: 99999999999999999999 kB\nMemAvailable: 1 kB\n"};
    assert_verdict(look("memory"), "skipped");
    for (size_t i = 0; i < COUNT(texts); i++)
        assert_verdict(look_at(texts[i]), UNKNOWN);
}

TEST(test_healthy_meminfo_cut_short_anywhere_is_never_a_fault)
{
    static const char *const texts[] = {
        "MemTotal: 1024000 kB\nMemFree: 1000 kB\nMemAvailable: 900000 kB\n",
        "MemTotal: 1024000 kB\nMemFree: 1000 kB\nCached: 900000 kB\n"};
    for (size_t i = 0; i < COUNT(texts); i++)
        for (int length = 0; texts[i][length]; length++)
            assert_int_not_equal(look_at(format("%.*s", length, texts[i]))->status, CHECK_FAIL);
}

TEST(test_damaged_meminfo_is_refused_or_has_numbers_that_agree)
{
    for (int i = 0; i < 3000; i++) {
        struct meminfo memory;
        const char *text = random_damage(
            "MemTotal: 1024000 kB\nMemFree: 9 kB\nMemAvailable: 900000 kB\nCached: 5 kB\n"
            "HugePages_Total: 4\nHugepagesize: 2048 kB\n");
        if (meminfo_parse(text, &memory) == 0)
            assert_in_range(memory.available, 0, memory.total);
    }
}
