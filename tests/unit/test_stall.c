/* When the node daemon polls a rank and reports its stall, in simulated time. */
#include "node/ranks/stall.h"
#include "support.h"

#define START HOUR

/* One rank in one step, polled as rank_poll.c does. */
struct simulation {
    struct stall_timeouts timeouts;
    struct rank_progress rank;
    struct stall_limiter limiter;
    struct usage usage; /* what /proc would show */
    uint64_t calls;     /* the page's counter */
    int64_t now;
    bool neighbour_moves;
    int64_t reports[256]; /* their times, from START */
    size_t report_count, urgent_count, inspections;
};

enum behaviour { COMMUNICATES, COMPUTES, WAITS, SLEEPS };

static struct simulation start(bool tracked)
{
    return (struct simulation){.timeouts = {.stall_after = 5 * MINUTE},
                               .rank = {.tracked = tracked, .moved_at = START},
                               .now = START};
}

static void poll_once(struct simulation *run, enum behaviour behaviour)
{
    struct rank_progress before = run->rank;
    if (before.tracked)
        stall_take_counters(&run->rank, run->calls, 0, behaviour == WAITS, run->now);
    stall_limiter_take_poll(&run->limiter, &before, &run->rank, run->timeouts, run->now);
    if (stall_should_inspect(&run->rank, run->timeouts, false, run->now)) {
        stall_take_usage(&run->rank, &run->usage, run->now);
        run->inspections++;
    }
}

static void run_for(struct simulation *run, enum behaviour behaviour, int64_t duration)
{
    for (int64_t end = run->now + duration; run->now < end;) {
        int64_t interval = stall_poll_interval(&run->rank, run->timeouts, run->now);
        run->now += interval;
        run->timeouts.usual = stall_usual_wait(&run->limiter, run->now);
        run->calls += behaviour == COMMUNICATES;
        run->usage.cpu += behaviour == SLEEPS ? 0 : interval;
        if (!run->rank.exited_at)
            poll_once(run, behaviour);
        stall_limiter_add(&run->limiter, stall_should_report(&run->rank, run->timeouts, run->now));
        run->limiter.some_move = run->neighbour_moves || stall_is_moving(&run->rank, run->now);
        enum stall_report report = stall_limiter_allows(&run->limiter, run->now);
        run->urgent_count += report == STALL_URGENT;
        if (report) {
            assert_true(run->report_count < COUNT(run->reports));
            run->reports[run->report_count++] = run->now - START;
        }
    }
}

TEST(test_a_rank_that_communicates_is_never_inspected_or_reported)
{
    struct simulation run = start(true);
    run_for(&run, COMMUNICATES, DAY);
    assert_int_equal(run.inspections, 0);
    assert_int_equal(run.report_count, 0);
}

TEST(test_a_long_computation_is_rarely_inspected_and_never_reported)
{
    for (int tracked = 0; tracked < 2; tracked++) {
        struct simulation run = start(tracked);
        run_for(&run, COMPUTES, HOUR);
        assert_in_range(run.inspections, HOUR / (15 * SECOND), HOUR / (12 * SECOND));
        assert_int_equal(run.report_count, 0);
    }
}

TEST(test_short_waits_are_not_reported)
{
    struct simulation run = start(true);
    for (int i = 0; i < 1000; i++) {
        run_for(&run, WAITS, 3 * SECOND);
        run_for(&run, COMMUNICATES, SECOND);
    }
    assert_int_equal(run.report_count, 0);
}

TEST(test_a_wait_is_reported_early_then_at_the_timeout_then_with_backoff)
{
    struct simulation run = start(true);
    run_for(&run, WAITS, DAY);
    assert_int_equal(run.reports[0], 5 * SECOND);
    assert_int_equal(run.reports[1], SECOND + 5 * MINUTE);
    assert_int_equal(run.reports[2] - run.reports[1], 4 * SECOND);
    assert_int_equal(run.reports[run.report_count - 1] - run.reports[run.report_count - 2],
                     10 * MINUTE);
}

TEST(test_a_wait_in_start_up_is_also_reported_at_the_check_in_timeout)
{
    struct simulation run = start(true);
    run.rank.in_init = true;
    run.timeouts.check_in = 30 * SECOND;
    run_for(&run, WAITS, MINUTE);
    assert_int_equal(run.report_count, 2);
    assert_int_equal(run.reports[1], 31 * SECOND);
}

TEST(test_the_end_of_a_stall_is_reported_only_if_it_was_long)
{
    struct simulation brief = start(true), lasting = start(true);
    run_for(&brief, WAITS, 20 * SECOND);
    run_for(&brief, COMMUNICATES, HOUR);
    assert_int_equal(brief.report_count, 1);
    run_for(&lasting, WAITS, MINUTE);
    run_for(&lasting, COMMUNICATES, HOUR);
    assert_int_equal(lasting.report_count, 2);
    assert_int_equal(lasting.reports[1], MINUTE + SECOND);
}

TEST(test_an_untracked_task_is_reported_if_blocked_but_not_if_asleep)
{
    struct simulation asleep = start(false), blocked = start(false);
    run_for(&asleep, SLEEPS, HOUR);
    assert_int_equal(asleep.report_count, 0);
    blocked.usage.blocked = 42;
    run_for(&blocked, SLEEPS, 6 * MINUTE);
    assert_int_equal(blocked.reports[0], 15 * SECOND + 5 * MINUTE);
}

TEST(test_slow_io_that_keeps_waking_is_not_a_stall)
{
    struct simulation run = start(false);
    run.usage.blocked = 42;
    for (; run.now < START + HOUR; run.usage.wakeups++)
        run_for(&run, SLEEPS, MINUTE);
    assert_int_equal(run.report_count, 0);
}

TEST(test_the_time_that_a_rank_is_suspended_does_not_count)
{
    struct simulation run = start(true);
    run.usage = (struct usage){.stopped = 42, .own = true};
    run_for(&run, WAITS, HOUR);
    run.usage.stopped = 0;
    run_for(&run, WAITS, 15 * SECOND);
    assert_true(run.rank.moved_at > START + HOUR);
}

TEST(test_a_death_is_reported_once_and_kept_for_an_hour)
{
    struct simulation run = start(true);
    run.rank.exited_at = START;
    run_for(&run, SLEEPS, 59 * MINUTE);
    assert_int_equal(run.report_count, 1);
    assert_int_equal(run.reports[0], 4 * SECOND);
    assert_false(stall_has_expired(&run.rank, run.now));
    assert_true(stall_has_expired(&run.rank, START + HOUR + SECOND));
}

TEST(test_a_rank_that_finished_is_dropped_without_a_report)
{
    struct simulation run = start(true);
    run.rank.exited_at = START;
    run.rank.finished = true;
    run_for(&run, SLEEPS, 11 * SECOND);
    assert_int_equal(run.report_count, 0);
    assert_true(stall_has_expired(&run.rank, run.now));
}

TEST(test_reports_back_off_only_while_other_ranks_make_progress)
{
    for (int moves = 0; moves < 2; moves++) {
        struct simulation run = start(true);
        run.neighbour_moves = moves;
        for (int i = 0; i < 60; i++) {
            run_for(&run, WAITS, 9 * SECOND);
            run_for(&run, COMMUNICATES, SECOND);
        }
        assert_int_equal(run.reports[run.report_count - 1] - run.reports[run.report_count - 2],
                         moves ? MINUTE : 10 * SECOND);
    }
}

static void wait_often(struct simulation *run, int times, int64_t length)
{
    while (times--) {
        run_for(run, WAITS, length);
        run_for(run, COMMUNICATES, 4 * SECOND);
    }
}

TEST(test_only_sentinels_report_waits_like_the_earlier_ones)
{
    for (int sentinel = 0; sentinel < 2; sentinel++) {
        struct simulation run = start(true);
        run.limiter.mutes_routine = !sentinel;
        wait_often(&run, 200, 6 * SECOND);
        assert_int_equal(run.urgent_count, 2);
        assert_int_equal(run.report_count, sentinel ? 200 : 2);
        run_for(&run, WAITS, 8 * SECOND);
        assert_int_equal(run.urgent_count, 3);
    }
}

TEST(test_neither_one_long_wait_nor_old_ones_delay_the_report_of_the_next)
{
    for (int old = 0; old < 2; old++) {
        struct simulation run = start(true);
        run.limiter.mutes_routine = true;
        wait_often(&run, old ? 5 : 1, 4 * MINUTE);
        run_for(&run, COMMUNICATES, old ? 10 * MINUTE : 0);
        size_t before = run.urgent_count;
        run_for(&run, WAITS, 5 * SECOND);
        assert_int_equal(run.urgent_count, before + 1);
    }
}

TEST(test_every_node_reports_a_timeout_and_a_death_however_long_its_waits_have_been)
{
    struct simulation run = start(true);
    run.limiter.mutes_routine = true;
    run.timeouts.stall_after = MINUTE;
    wait_often(&run, 3, 2 * MINUTE);
    size_t before = run.urgent_count;
    run_for(&run, WAITS, MINUTE + SECOND);
    assert_int_equal(run.urgent_count, before + 1);
    run.rank.exited_at = run.now;
    run.rank.report_at = 0;
    run_for(&run, SLEEPS, 4 * SECOND);
    assert_int_equal(run.urgent_count, before + 2);
}

TEST(test_a_step_has_few_sentinels_and_every_node_of_a_small_one_is_one)
{
    for (int64_t nodes = 1; nodes < 20000; nodes += 1 + nodes / 7) {
        int64_t count = 0;
        for (int64_t index = 0; index < nodes; index++)
            count += stall_is_sentinel(index, nodes);
        assert_in_range(count, nodes <= MAX_SENTINELS ? nodes : MAX_SENTINELS / 2, MAX_SENTINELS);
    }
}

TEST(test_a_snapshot_inspects_a_moving_rank_but_not_twice_at_once)
{
    struct simulation run = start(true);
    run_for(&run, COMMUNICATES, MINUTE);
    assert_true(stall_should_inspect(&run.rank, run.timeouts, true, run.now));
    stall_take_usage(&run.rank, &run.usage, run.now);
    assert_false(stall_should_inspect(&run.rank, run.timeouts, true, run.now + 100));
}

TEST(test_snapshots_search_for_pages_at_first_and_then_ever_more_rarely)
{
    struct stall_limiter limiter = {0};
    int searches = 0;
    assert_true(stall_limiter_allows_search(&limiter, SECOND));
    for (int64_t now = SECOND; now < HOUR; now += SECOND)
        searches += stall_limiter_allows_search(&limiter, now);
    assert_in_range(searches, 8, 16);
}
