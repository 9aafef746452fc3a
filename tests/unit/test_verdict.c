#include <signal.h>

#include "job/conclusion.h"
#include "job/verdict.h"
#include "proto/observation.h"
#include "support.h"

#define EXIT(code) ((code) << 8)
#define BEGAN 1000000

static struct step_reports reports;
static struct findings found, notes;

static struct node_facts in_pairs(void *context, const char *name)
{
    (void)context;
    return (struct node_facts){.module = format("m%ld", (strtol(name + 1, NULL, 10) + 1) / 2),
                               .module_size = 2};
}

/* One rank a node, all of which end well after a minute. */
static void begin(int nodes)
{
    step_reports_free(&reports);
    findings_free(&notes);
    for (int i = 0; i < nodes; i++) {
        struct step_report *report = array_push(&reports);
        *report = (struct step_report){.step = {.job = 1,
                                                .node_index = i,
                                                .node_count = nodes,
                                                .task_count = nodes,
                                                .started = BEGAN},
                                       .launch = LAUNCH_CLEAN,
                                       .ended = BEGAN + MINUTE};
        snprintf(report->node, sizeof report->node, "n%d", i + 1);
        *array_push(&report->tasks) = (struct task){.rank = i, .ended = BEGAN + MINUTE};
    }
}

static void ends(int rank, int status, int64_t after)
{
    reports.at[rank].tasks.at[0].status = status;
    reports.at[rank].tasks.at[0].ended = BEGAN + after;
}

/* "CODE/RANKS@NODES" for each finding. */
static const char *judged(void)
{
    struct buf text = {0};
    findings_free(&found);
    verdict_build(&reports, &notes, &(struct node_lookup){in_pairs}, &found);
    buf_puts(&text, "");
    array_each (finding, &found) {
        buf_separate(&text, " ");
        buf_printf(&text, "%s/%s@%s", finding->code, text_or(finding->ranks, ""),
                   text_or(finding->nodes, ""));
    }
    return kept(buf_take(&text));
}

TEST(test_a_step_that_ends_well_has_no_finding)
{
    begin(4);
    assert_string_equal(judged(), "");
    assert_string_equal(verdict_state(&reports, &found), "completed");
}

TEST(test_the_first_death_is_set_apart_from_those_that_follow)
{
    begin(4);
    ends(2, SIGABRT, 1000);
    ends(0, EXIT(1), 1100);
    ends(3, SIGSEGV, 3000);
    assert_string_equal(judged(), "crash.signal/2@n3");
    assert_contains(found.at[0].summary, "2 other ranks died because of it");
}

TEST(test_a_fault_goes_before_an_exit_that_was_seen_a_moment_earlier)
{
    begin(3);
    ends(0, EXIT(1), 1000);
    ends(2, SIGSEGV, 1100);
    assert_string_equal(judged(), "crash.signal/2@n3");
    ends(2, SIGSEGV, 2000);
    assert_string_equal(judged(), "crash.exit/0@n1");
    assert_false(verdict_is_news(&found.at[0]));
}

TEST(test_a_time_limit_is_no_crash_whatever_its_signal_sets_off)
{
    begin(4);
    ends(0, SIGTERM, 1000);
    ends(1, SIGSEGV, 1010);
    ends(2, EXIT(143), 1020);
    ends(3, SIGKILL, 31000);
    assert_string_equal(judged(), "");
    assert_string_equal(verdict_state(&reports, &found), "killed");
}

TEST(test_sigkill_is_a_crash_only_if_others_outlive_it)
{
    begin(3);
    ends(1, SIGKILL, 1000);
    assert_string_equal(judged(), "crash.signal/1@n2");
    ends(0, SIGKILL, 1010);
    ends(2, SIGKILL, 1500);
    assert_string_equal(judged(), "");
}

TEST(test_a_failed_launch_is_not_also_a_crash)
{
    begin(2);
    ends(0, SIGABRT, 990);
    ends(1, EXIT(127), 1000);
    reports.at[1].launch = LAUNCH_FAILED;
    assert_string_equal(judged(), "");
}

TEST(test_only_the_minority_build_is_named)
{
    begin(5);
    for (int i = 0; i < 5; i++) {
        names_add(&reports.at[i].builds, "00000001 solver");
        names_add(&reports.at[i].builds,
                  i == 0 || i == 3 ? "0000000b libm.so" : "0000000a libm.so");
    }
    assert_string_equal(judged(), "launch.differs/@n[1,4]");
    assert_string_equal(found.at[0].subject, "libm.so");
}

TEST(test_nodes_that_run_different_programs_do_not_differ)
{
    begin(3);
    for (int i = 0; i < 3; i++) {
        names_add(&reports.at[i].builds, i ? "00000001 worker" : "00000002 master");
        names_add(&reports.at[i].builds, "0000000a libc.so");
    }
    assert_string_equal(judged(), "");
}

TEST(test_absent_nodes_are_a_modules_fault_only_if_they_are_all_of_it)
{
    static const struct {
        const char *nodes, *words;
        enum blame blame;
    } cases[] = {{"n[5-6]", "all of module m3", BLAME_MODULE},
                 {"n[4-5]", "1 of the 2 nodes of module m2", BLAME_NODE}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        begin(3);
        array_each (report, &reports)
            report->step.node_count = 5;
        finding_set_nodes(
            findings_add(&notes, "launch.no-check-in", SEVERITY_FAIL, BLAME_NODE, "absent"),
            cases[i].nodes);
        assert_string_equal(judged(), format("launch.no-check-in/@%s", cases[i].nodes));
        assert_contains(found.at[0].summary, cases[i].words);
        assert_int_equal(found.at[0].blame, cases[i].blame);
    }
}

TEST(test_any_mix_of_endings_gives_at_most_one_crash_and_names_a_rank_that_failed)
{
    static const int statuses[] = {0,       0,       EXIT(1), EXIT(139), SIGSEGV,
                                   SIGKILL, SIGTERM, SIGABRT, SIGILL,    SIGUSR1};
    for (int round = 0; round < 2000; round++) {
        auto_ranges struct ranges ranks = {0};
        begin(6);
        for (int rank = 0; rank < 6; rank++)
            ends(rank, statuses[random_below(COUNT(statuses))], random_below(4000));
        judged();
        assert_true(found.count <= 1);
        ranges_parse(&ranks, found.count ? found.at[0].ranks : NULL);
        assert_int_equal(ranks.count > 0, found.count);
        for (uint32_t rank = 0; rank < 6; rank++)
            assert_true(!ranges_has(&ranks, rank) || reports.at[rank].tasks.at[0].status);
    }
}

TEST(test_ranks_that_were_not_watched_are_named_with_the_reason)
{
    begin(3);
    assert_null(conclusion_unwatched(&reports, false, true));
    assert_contains(kept(conclusion_unwatched(&reports, true, true)), "has not called MPI");
    reports.at[0].mpi = true;
    assert_contains(kept(conclusion_unwatched(&reports, false, true)), "saw no MPI_Init");
    assert_contains(kept(conclusion_unwatched(&reports, false, false)), "the site has not");
    reports.at[0].tracked = reports.at[1].tracked = true;
    reports.at[2].unwatched = UNWATCHED_UNKNOWN_ABI;
    assert_contains(kept(conclusion_unwatched(&reports, false, true)),
                    "on n3: its MPI has the ABI");
    reports.at[2].unwatched = 0;
    reports.at[2].tracked = true;
    assert_null(conclusion_unwatched(&reports, true, true));
}

TEST(test_a_running_step_gets_an_all_clear_only_if_all_its_ranks_make_mpi_calls)
{
    CLEANUP(observations_free) struct observations merged = {0};
    SCOPED(why_step, described);
    struct activities *activity = &described.activity;
    assert_int_equal(conclusion_grounds("running", activity), GROUNDS_HEALTHY);
    assert_int_equal(conclusion_grounds("running", NULL), GROUNDS_NOT_SEEN);
    assert_int_equal(conclusion_grounds("failed", NULL), GROUNDS_UNEXPLAINED);
    for (uint32_t rank = 0; rank < 2; rank++) {
        struct observation own = {1,
                                  0,
                                  PROCESS_SLEEP,
                                  .duration = (40 + rank) * SECOND,
                                  .waits_in = "R waits for a socket",
                                  .ranks = {&(struct range){rank, rank}, 1}};
        observations_merge(&merged, &(struct observations){&own, 1}, rank ? "n2" : "n1");
    }
    observations_describe(&merged, 1, 0, activity);
    assert_int_equal(activity->count, 1);
    assert_string_equal(activity->at[0].summary,
                        "ranks 0-1 on n[1-2] have used almost no CPU time and done no I/O for at "
                        "least 40 s; R waits for a socket");
    assert_int_equal(conclusion_grounds("running", activity), GROUNDS_IDLE);
}
