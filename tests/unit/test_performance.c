/* What `why` says of a step's time and resources, and how a node measures them. */
#include <fcntl.h>

#include "base/alloc.h"
#include "hub/jobs/step_performance.h"
#include "job/performance.h"
#include "job/waiting_map.h"
#include "procfs/tree_usage.h"
#include "support.h"

static struct step_report report_of(const char *node, int64_t cores, double busy, int64_t peak)
{
    struct step_report report = {.step = {.job = 7, .node_count = 2, .memory = 4000 * MB},
                                 .usage = {cores, MINUTE, (int64_t)(busy * MINUTE), peak}};
    text_set(report.node, node);
    return report;
}

static struct step_timing timing_of(struct rank_timing *ranks, size_t count, int64_t size)
{
    return (struct step_timing){.world = "w",
                                .library = PAGE_MPI,
                                .size = size,
                                .until = MINUTE,
                                .samples = 1000,
                                .ranks = {ranks, count}};
}

static const char *lines_of(struct performance summary)
{
    struct buf text = {0};
    array_each (line, &summary.lines)
        buf_printf(&text, "%s\n", *line);
    performance_free(&summary);
    return text.length ? kept(buf_take(&text)) : "";
}

static struct performance summarize(struct step_report *at, size_t count)
{
    struct step_reports reports = {at, count};
    struct node_timings world = {0};
    performance_add_timings(&reports, performance_world(&reports), &world);
    struct performance summary = performance_summarize(&reports, &world);
    free(world.at);
    return summary;
}

TEST(test_a_step_is_summarized_in_a_few_lines)
{
    struct rank_timing first[] = {{0, .waiting = 500}, {1, .waiting = 520}};
    struct rank_timing second[] = {{2, .waiting = 30}, {3, .waiting = 510}};
    struct step_report reports[] = {report_of("n1", 4, 2, 500 * MB),
                                    report_of("n2", 4, 1.9, 1000 * MB)};
    reports[0].timing = timing_of(first, 2, 4);
    reports[1].timing = timing_of(second, 2, 4);
    reports[0].gpus = (struct gpu_use){2, 2, .used = {&(struct range){0, 1}, 1}, .settled = true};
    reports[1].gpus = (struct gpu_use){2, 2, .used = {&(struct range){0, 0}, 1}, .settled = true};
    assert_string_equal(lines_of(summarize(reports, 2)),
                        "waiting: the 4 ranks spent 39% of 60 s waiting in MPI\n"
                        "slowest: rank 2 on n2 waited 3%; the median rank waited 51%\n"
                        "CPUs: 3.9 busy of 8 allocated cores, averaged over 60 s; 4 were idle\n"
                        "GPUs: 3 used of 4 requested; 1 was idle on n2\n"
                        "memory: peak of 1000 MB on n2, 25% of the 4000 MB allocated there\n");
}

TEST(test_a_very_short_step_has_no_summary)
{
    struct step_report report = report_of("n1", 4, 0, MB);
    report.usage.elapsed = MIN_USAGE_TIME - 1;
    report.gpus = (struct gpu_use){2, 2};
    assert_string_equal(lines_of(summarize(&report, 1)), "");
}

TEST(test_overhead_is_not_called_idle_and_missing_nodes_are_admitted)
{
    struct step_report report = report_of("n1", 128, 120, 0);
    assert_string_equal(
        lines_of(summarize(&report, 1)),
        "CPUs: 120.0 busy of 128 allocated cores on 1 of 2 nodes, averaged over 60 s\n");
}

TEST(test_no_rank_is_called_slow_for_a_master_or_for_sampling_noise)
{
    struct rank_timing ranks[] = {{0, .waiting = 990}, {1, .waiting = 20}, {2}, {3, .waiting = 30}};
    struct step_report report = {.timing = timing_of(ranks, 4, 4)};
    assert_null(strstr(lines_of(summarize(&report, 1)), "slowest"));
    ranks[0].waiting = ranks[1].waiting = ranks[3].waiting = 200;
    assert_contains(lines_of(summarize(&report, 1)), "slowest: rank 2");
    report.timing.samples = 50;
    assert_null(strstr(lines_of(summarize(&report, 1)), "slowest"));
}

TEST(test_a_few_slow_ranks_among_100000_show_in_a_bounded_map)
{
    enum { SIZE = 100000 };
    auto_free struct rank_timing *ranks = xcalloc(SIZE, sizeof *ranks);
    for (int rank = 0; rank < SIZE; rank++)
        ranks[rank] = (struct rank_timing){rank, .waiting = rank < 99995 ? 1000 : 99999 - rank};
    struct step_report report = {.node = "n1", .timing = timing_of(ranks, SIZE, SIZE + 1000)};
    struct performance summary = summarize(&report, 1);
    assert_int_equal(summary.waiting.ranks_per_cell, 256);
    assert_string_equal(summary.waiting.map + 388, "990----");
    const char *lines = lines_of(summary);
    assert_contains(lines, "waiting: 100000 of the 101000 ranks");
    assert_contains(lines, "rank 99999 on n1 waited 0%, rank 99998 on n1 0%, rank 99997 on n1 0%, "
                           "and 2 more;");
}

TEST(test_the_recent_map_ignores_earlier_waiting_and_ranks_outside_the_world)
{
    struct rank_timing ranks[] = {{0, .waiting = 900}, {1, .waiting = 900}, {2}};
    struct step_timing timing = timing_of(ranks, 3, 2);
    rank_timing_set_windows(&ranks[0], SERIES_RECENT,
                            (struct window_count[TIMING_WINDOWS]){{100, 20}, {100, 30}});
    struct node_timings world = {&(struct node_timing){"n1", NULL, &timing}, 1};
    assert_string_equal(kept(waiting_map_make(&world, true, 10)), "2-");
    assert_string_equal(kept(waiting_map_make(&world, false, 10)), "99");
    assert_string_equal(kept(waiting_map_make(&world, false, 1)), "9");
}

TEST(test_a_script_is_summarized_only_if_it_does_the_work)
{
    struct rank_timing first = {0, .waiting = 100}, second = {1, .waiting = 100};
    struct step_report script = report_of("n1", 2, 0, 0), agent = report_of("n2", 2, 2, 0);
    script.step.id = STEP_BATCH;
    struct job_query query = {.name = {7, -1, -1}, .total = 1, .count = 1};
    query.steps[0].reports = (struct step_reports){&script, 1};
    query.steps[1].reports = (struct step_reports){&agent, 1};
    assert_contains(lines_of(step_performance(&query, query.steps)), "cores on n1");
    query.total = 2;
    query.count = 2;
    assert_string_equal(lines_of(step_performance(&query, query.steps)), "");

    /* Open MPI runs the first node's ranks in the script. */
    script.timing = timing_of(&first, 1, 2);
    agent.timing = timing_of(&second, 1, 2);
    assert_true(text_after(lines_of(step_performance(&query, &query.steps[0])), "CPUs:"));
    assert_contains(lines_of(step_performance(&query, &query.steps[1])), "waiting: the 2 ranks");
}

static struct usage_sample read_cgroup(const char *list)
{
    scratch_write("proc/40/cgroup", list);
    auto_close int root = open(scratch("."), O_PATH | O_CLOEXEC);
    return cgroup_read_usage(root, 40);
}

TEST(test_a_cgroup_gives_cpu_time_and_memory_without_the_page_cache)
{
    scratch_write("sys/fs/cgroup/s/job_7/step_0/user/cpu.stat", "usage_usec 2500000\n");
    scratch_write("sys/fs/cgroup/s/job_7/step_0/user/memory.stat",
                  "anon 1000\nfile 90000\nshmem 200\nanon_thp 0\n");
    struct usage_sample sample = read_cgroup("0::/s/job_7/step_0/slurm\n");
    assert_int_equal(sample.cpu, 2500);
    assert_int_equal(sample.memory, 1200);

    scratch_write("sys/fs/cgroup/cpuacct/s/job_7/step_0/cpuacct.usage", "3000000000\n");
    scratch_write("sys/fs/cgroup/memory/s/job_7/step_0/memory.stat",
                  "rss 1\ntotal_cache 90000\ntotal_rss 700\ntotal_rss_huge 0\ntotal_shmem 5\n");
    sample = read_cgroup("4:memory:/s/job_7/step_0\n3:cpu,cpuacct:/s/job_7/step_0\n");
    assert_int_equal(sample.cpu, 3000);
    assert_int_equal(sample.memory, 705);

    /* slurmd's own cgroup is not the step's. */
    sample = read_cgroup("4:memory:/s/job_7/step_0\n3:cpu,cpuacct:/system.slice/slurmd.service\n");
    assert_int_equal(sample.cpu, -1);
    assert_int_equal(sample.memory, 705);
}

/* It has used a second of CPU time, and its reaped children two. It has two threads. */
static void write_process(int pid, const char *children)
{
    long second = sysconf(_SC_CLK_TCK);
    scratch_write(
        format("proc/%d/stat", pid),
        format("%d (x) S 1 0 0 0 0 0 0 0 0 0 %ld 0 %ld %ld 0 0 2", pid, second, second, second));
    scratch_write(format("proc/%d/statm", pid), "9999 110 10 0 0 0 0\n");
    scratch_write(format("proc/%d/task/%d/children", pid, pid), children);
}

TEST(test_without_a_cgroup_the_descendants_are_summed_and_shared_memory_counts_once)
{
    write_process(40, "41 49 "); /* 49 has gone */
    write_process(41, "");
    scratch_write("proc/41/task/45/children", "42 ");
    write_process(42, "");
    write_process(50, "");
    auto_close int proc = open(scratch("proc"), O_PATH | O_CLOEXEC);
    struct usage_sample sample = tree_usage_read(proc, 40);
    assert_int_equal(sample.cpu, 8 * SECOND);
    assert_int_equal(sample.memory, 210 * sysconf(_SC_PAGESIZE));

    write_process(42, "42 "); /* without end */
    assert_int_equal(tree_usage_read(proc, 40).cpu, -1);
    scratch_remove("proc/40/task/40/children");
    assert_int_equal(tree_usage_read(proc, 40).cpu, -1);
}
