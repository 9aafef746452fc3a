/* Which ends of a step count for its nodes, against them, or not at all. */
#include <signal.h>

#include "hub/jobs/ending.h"
#include "job/verdict.h"
#include "support.h"

#define RUNS (-1)
#define EXIT(code) ((code) << 8)

static struct node_facts facts_of(void *second_is_silent, const char *name)
{
    return (struct node_facts){.silent = second_is_silent && text_equal(name, "n2")};
}

/* A step with a task on each of two nodes. `note` is a failure that the hub knows of. */
static enum ending ending(int64_t first, int64_t second, const char *note, bool silent)
{
    struct node_lookup around = {facts_of, silent ? &silent : NULL};
    CLEANUP(step_reports_free) struct step_reports reports = {0};
    auto_findings struct findings notes = {0}, found = {0};
    for (int64_t i = 0; i < 2; i++) {
        struct step_report *report = array_push(&reports);
        int64_t status = i ? second : first, ended = status == RUNS ? 0 : HOUR;
        *report = (struct step_report){.step = {.node_index = i, .node_count = 2, .task_count = 2},
                                       .launch = LAUNCH_CLEAN,
                                       .ended = ended};
        text_set(report->node, i ? "n2" : "n1");
        *array_push(&report->tasks) =
            (struct task){.rank = i, .status = ended ? status : 0, .ended = ended};
    }
    if (note)
        finding_set_subject(findings_add(&notes, note, SEVERITY_FAIL, BLAME_JOB, "it is so"), "w");
    verdict_build(&reports, &notes, &around, &found);
    return ending_of(&reports, &found, &around);
}

TEST(test_a_crash_or_an_error_is_a_failure)
{
    assert_int_equal(ending(0, 0, NULL, false), ENDING_PASSED);
    assert_int_equal(ending(0, EXIT(1), NULL, false), ENDING_STEP_FAILED);
    assert_int_equal(ending(SIGSEGV, SIGKILL, NULL, false), ENDING_STEP_FAILED);
}

TEST(test_a_cancel_or_a_time_limit_is_a_failure_only_after_a_hang)
{
    assert_int_equal(ending(SIGTERM, SIGTERM, NULL, false), ENDING_UNKNOWN);
    assert_int_equal(ending(SIGKILL, SIGKILL, NULL, false), ENDING_UNKNOWN);
    assert_int_equal(ending(SIGTERM, SIGTERM, "hang.stalled", false), ENDING_STEP_FAILED);
}

TEST(test_what_is_plainly_the_jobs_own_doing_says_nothing_of_its_nodes)
{
    assert_int_equal(ending(EXIT(2), EXIT(2), "launch.not-found", false), ENDING_UNKNOWN);
    assert_int_equal(ending(SIGKILL, SIGKILL, "crash.oom", false), ENDING_UNKNOWN);
}

TEST(test_a_node_that_dies_under_a_step_is_a_failure_and_a_dead_daemon_is_not)
{
    assert_int_equal(ending(SIGKILL, RUNS, NULL, true), ENDING_STEP_FAILED);
    assert_int_equal(ending(SIGKILL, RUNS, NULL, false), ENDING_UNKNOWN);
    assert_int_equal(ending(0, RUNS, NULL, true), ENDING_UNKNOWN);
}
