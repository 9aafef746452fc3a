/* Which ranks are named as slow, from pages sampled in simulated time. */
#include "../bench/slow_jobs.h"
#include "base/alloc.h"
#include "node/ranks/wait_counts.h"
#include "support.h"

#define auto_job CLEANUP(slow_job_free)

static struct slow_job job_of(enum job_shape shape)
{
    return (struct slow_job){.shape = shape,
                             .seed = 1,
                             .size = 16,
                             .ranks_per_node = 2,
                             .duration = 29 * SECOND,
                             .period_us = 7000,
                             .slowdown = 1.25,
                             .communication = 0.05,
                             .noise = 0.02};
}

static const char *verdict(const struct slow_job *job)
{
    CLEANUP(stragglers_free) struct stragglers found = {0};
    auto_findings struct findings findings = {0};
    auto_buf struct buf text = {0};
    stragglers_find(&job->world, &found);
    array_each (straggler, &found)
        buf_printf(&text, "%s\n", straggler_describe(straggler, &job->world, &findings)->summary);
    return format("%s", buf_text(&text));
}

TEST(test_a_rank_that_is_a_quarter_slower_is_named_within_30_s_at_any_period)
{
    static const int64_t periods[] = {100, 7000, SAMPLE_SLOT_US / 2, SAMPLE_SLOT_US, 1000000};
    for (size_t i = 0; i < COUNT(periods); i++) {
        auto_job struct slow_job job = job_of(SHAPE_SLOW_RANK);
        CLEANUP(stragglers_free) struct stragglers found = {0};
        job.period_us = periods[i];
        slow_job_run(&job);
        stragglers_find(&job.world, &found);
        assert_int_equal(found.count, 1);
        assert_true(ranges_equal(&found.at[0].ranks, &(struct ranges){&job.slow, 1}));
        assert_in_range(found.at[0].lost, 14, 24);
    }
}

TEST(test_the_ranks_of_a_slow_module_are_one_finding)
{
    auto_job struct slow_job job = job_of(SHAPE_SLOW_MODULE);
    slow_job_run(&job);
    unsigned first = job.slow.first;
    assert_contains(verdict(&job), format("ranks %u-%u on n[%u-%u] (module m%u) are slower", first,
                                          first + 3, first / 2 + 1, first / 2 + 2, first / 4 + 1));
}

TEST(test_a_rank_that_has_only_now_become_slow_is_named_while_the_job_runs)
{
    auto_job struct slow_job job = job_of(SHAPE_LATE_ONSET);
    job.duration = 10 * MINUTE;
    slow_job_run(&job);
    assert_contains(verdict(&job), "of the last");
    job.world.running = false;
    assert_string_equal(verdict(&job), "");
}

TEST(test_balanced_runs_masters_serial_starts_and_pipelines_are_not_accused)
{
    for (enum job_shape shape = SHAPE_BALANCED; shape < SHAPE_COUNT; shape++) {
        for (uint64_t seed = 0; seed < 12; seed++) {
            auto_job struct slow_job job = slow_job_random(shape, seed % 2 ? 4 : 32, seed);
            slow_job_run(&job);
            assert_string_equal(verdict(&job), "");
        }
    }
}

/* The verdict if `cause` is measured on some ranks of a job that communicates 80% of the time. */
static const char *beside_competitor(enum job_shape shape, int size, const char *ranks,
                                     struct slow_cause cause)
{
    auto_job struct slow_job job = job_of(shape);
    struct slow_causes causes = {&cause, 1};
    job.size = size;
    job.communication = shape == SHAPE_BALANCED ? 0.8 : 0.05;
    job.slowdown = 5;
    slow_job_run(&job);
    cause.kind = CAUSE_COMPETITOR;
    cause.outside = true;
    cause.world = job.timings->world;
    cause.since += job.timings->since;
    cause.until += cause.until ? job.timings->since : 0;
    ranges_parse(&cause.ranks, ranks);
    array_each (node, &job.world)
        node->causes = &causes;
    const char *text = verdict(&job);
    ranges_free(&cause.ranks);
    return text;
}

TEST(test_a_rank_that_a_competitor_preempts_inside_mpi_is_named)
{
    struct slow_cause half = {.percent = 50, .since = 7 * SECOND};
    assert_contains(beside_competitor(SHAPE_BALANCED, 2, "1", half), "rank 1 on n1 is slower");
    assert_contains(beside_competitor(SHAPE_BALANCED, 16, "5", half), "rank 5 on n3 is slower");
}

TEST(test_a_competitor_that_is_slight_brief_or_everywhere_names_no_rank)
{
    struct slow_cause half = {.percent = 50}, slight = {.percent = 5};
    struct slow_cause oversubscribed = {.percent = 50, .oversubscribed = true};
    struct slow_cause late = {.percent = 50, .since = 22 * SECOND};
    struct slow_cause early = {.percent = 50, .until = 7 * SECOND};
    assert_string_equal(beside_competitor(SHAPE_BALANCED, 2, "1", oversubscribed), "");
    assert_string_equal(beside_competitor(SHAPE_BALANCED, 2, "1", slight), "");
    assert_string_equal(beside_competitor(SHAPE_BALANCED, 2, "1", late), "");
    assert_string_equal(beside_competitor(SHAPE_BALANCED, 2, "1", early), "");
    assert_string_equal(beside_competitor(SHAPE_BALANCED, 2, "0-1", half), "");
}

TEST(test_a_competitor_does_not_change_how_long_an_nccl_rank_waits)
{
    auto_job struct slow_job job = job_of(SHAPE_BALANCED);
    struct slow_cause cause = {CAUSE_COMPETITOR, "step-0", {&(struct range){1, 1}, 1}, true, 50};
    job.communication = 0.8;
    slow_job_run(&job);
    job.world.at[0].causes = &(struct slow_causes){&cause, 1};
    assert_contains(verdict(&job), "rank 1 on n1 is slower");
    job.timings[0].library = PAGE_NCCL;
    assert_string_equal(verdict(&job), "");
}

TEST(test_a_competitor_beside_a_worker_that_waits_for_its_master_names_no_rank)
{
    assert_string_equal(
        beside_competitor(SHAPE_BUSY_MASTER, 16, "5", (struct slow_cause){.percent = 50}), "");
}

TEST(test_a_sampler_that_mostly_runs_late_accuses_nobody)
{
    auto_job struct slow_job job = job_of(SHAPE_SLOW_RANK);
    slow_job_run(&job);
    for (size_t i = 0; i < job.world.count; i++)
        job.timings[i].late = 5 * job.timings[i].samples;
    assert_string_equal(verdict(&job), "");
}

TEST(test_a_short_step_has_no_summary_and_a_long_ones_is_bounded)
{
    auto_job struct slow_job brief = job_of(SHAPE_SLOW_RANK), lengthy = brief;
    brief.duration = 2 * SECOND;
    slow_job_run(&brief);
    assert_string_equal(kept(codec_print(&step_timing_schema, brief.timings)), "{}");
    lengthy.duration = HOUR;
    lengthy.size = 2;
    slow_job_run(&lengthy);
    const char *before = verdict(&lengthy);
    auto_json json_object *encoded = codec_encode(&step_timing_schema, lengthy.timings);
    assert_true(strlen(json_write(encoded)) < 500);
    codec_free(&step_timing_schema, lengthy.timings);
    assert_int_equal(codec_decode(&step_timing_schema, lengthy.timings, encoded, NULL), 0);
    assert_contains(before, "is slower");
    assert_string_equal(verdict(&lengthy), before);
}

TEST(test_an_nccl_rank_waits_while_a_collective_runs_on_its_gpu)
{
    auto_free char *file = xcalloc(1, SAMPLED_BYTES(PAGE_NCCL));
    struct page_head *head = (void *)file;
    struct nccl_comm *comms = (void *)(file + NCCL_PAGE_OFFSET + offsetof(struct nccl_page, comms));
    struct rank_counts rank = {.page = head};
    struct wait_counts counts = {.kind = PAGE_NCCL, .ranks = {&rank, 1}};
    memset(file + NCCL_PAGE_OFFSET, 0xff, sizeof(uint32_t)); /* a comm_count beyond the table */
    head->phase = PHASE_RUN;
    comms[0] = (struct nccl_comm){.called = 9, .collectives = 9, .started = 5, .done = 5};
    comms[1] = (struct nccl_comm){.called = 9, .started = 5, .done = 4}; /* a pipeline's */
    wait_counts_sample(&counts, DAY, 0);
    assert_int_equal(rank.waiting, 0);
    comms[0].started++;
    wait_counts_sample(&counts, DAY - HOUR, 0); /* the clock was set back */
    assert_int_equal(rank.waiting, 1);
    assert_int_equal(rank.samples, 2);
}

TEST(test_a_rank_waits_if_it_spins_on_a_test_but_not_if_it_tests_now_and_then)
{
    struct page_head head = {.phase = PHASE_RUN, .calls = {{.state = POLLING, .polls = 20}}};
    struct rank_counts rank = {.page = &head};
    struct wait_counts counts = {.ranks = {&rank, 1}};
    wait_counts_sample(&counts, DAY, 0);
    assert_int_equal(rank.waiting, 0);
    head.calls[0].polls += 50000;
    wait_counts_sample(&counts, DAY + 60, 0);
    assert_int_equal(rank.waiting, 1);
}

TEST(test_a_late_sample_is_marked_and_a_very_late_one_is_skipped)
{
    struct page_head head = {.phase = PHASE_RUN};
    struct rank_counts rank = {.page = &head};
    struct wait_counts counts = {.ranks = {&rank, 1}};
    wait_counts_sample(&counts, DAY, SAMPLE_LATE_US + 1);
    wait_counts_sample(&counts, DAY + 80, SAMPLE_SKIP_US + 1);
    assert_int_equal(counts.late, 2);
    assert_int_equal(counts.samples, 0);
    assert_int_equal(rank.samples, 1);
}
