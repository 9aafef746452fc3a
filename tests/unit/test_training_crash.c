#include <signal.h>

#include "job/training_crash.h"
#include "job/verdict.h"
#include "support.h"

#define EXIT(code) ((code) << 8)
#define BEGAN 1000000
#define FAILED (BEGAN + MINUTE)
#define LOST "[../gloo/transport/tcp/pair.cc:547] Connection closed by peer [10.0.0.1]:19601"
#define TIMED_OUT "Timed out waiting 1800000ms for recv operation to complete"

static struct step_reports reports;
static struct findings found;
static int ranks_per_node; /* 0 without torchrun */

static struct node_facts no_facts(void *context, const char *name)
{
    (void)context, (void)name;
    return (struct node_facts){0};
}

/* One running task a node. */
static void begin(int nodes, int per_node)
{
    step_reports_free(&reports);
    ranks_per_node = per_node;
    for (int i = 0; i < nodes; i++) {
        struct step_report *report = array_push(&reports);
        *report = (struct step_report){
            .step = {.job = 1, .node_count = nodes, .task_count = nodes, .started = BEGAN},
            .launch = LAUNCH_CLEAN,
            .torchrun.size = (int64_t)nodes * per_node};
        snprintf(report->node, sizeof report->node, "n%d", i + 1);
        *array_push(&report->tasks) = (struct task){.rank = i};
    }
}

/* Call it in order of exit. */
static struct task *ends(int rank, int status, int64_t after)
{
    struct task *task = ranks_per_node
                            ? array_push(&reports.at[rank / ranks_per_node].torchrun.ranks)
                            : reports.at[rank].tasks.at;
    *task = (struct task){.rank = rank, .status = status, .ended = FAILED + after};
    return task;
}

static void raised(struct task *task, int64_t after, const char *message, int line)
{
    task->exception = (struct python_exception){FAILED + after,
                                                text_copy("RuntimeError"),
                                                text_copy(message),
                                                text_copy("/home/ann/train.py"),
                                                line,
                                                training_peer_error(message)};
}

static void torchrun_ends(int node, enum torchrun_outcome outcome, int64_t after)
{
    reports.at[node].torchrun.outcome = outcome;
    reports.at[node].tasks.at[0].status = EXIT(1);
    reports.at[node].tasks.at[0].ended = reports.at[node].ended = FAILED + after;
}

/* "CODE/RANKS" for each finding, with a "?" if it is shown only on request. The reports go through
 * their encoding first. */
static const char *judged(void)
{
    CLEANUP(step_reports_free) struct step_reports sent = {0};
    struct buf text = {0};
    array_each (report, &reports) {
        struct step_report *copy = array_push(&sent);
        codec_copy(&step_report_schema, copy, report);
        text_set(copy->node, report->node);
    }
    findings_free(&found);
    verdict_build(&sent, &(struct findings){0}, &(struct node_lookup){no_facts}, &found);
    buf_puts(&text, "");
    array_each (finding, &found)
        buf_printf(&text, "%s/%s%s", finding->code, text_or(finding->ranks, ""),
                   verdict_is_news(finding) ? "" : "?");
    return kept(buf_take(&text));
}

TEST(test_the_rank_that_raised_is_named_though_its_peers_raise_and_exit_first)
{
    begin(2, 2);
    raised(ends(0, EXIT(1), 300), 0, LOST, 8);
    raised(ends(1, SIGTERM, 400), 1, LOST, 8);
    raised(ends(2, EXIT(1), 300), 0, LOST, 8);
    torchrun_ends(0, TORCHRUN_FAILED, 900);
    assert_string_equal(judged(), "");
    raised(ends(3, SIGTERM, 400), 20, "bad batch", 7);
    assert_string_equal(judged(), "crash.exit/3");
    assert_string_equal(found.at[0].summary,
                        "rank 3 on n2 raised RuntimeError (bad batch) at train.py:7 after 60 s; 3 "
                        "other ranks died because of it");
}

TEST(test_nothing_is_said_while_torchrun_may_restart)
{
    begin(1, 2);
    ends(1, SIGSEGV, 0);
    ends(0, SIGTERM, 100);
    assert_string_equal(judged(), "");
    torchrun_ends(0, TORCHRUN_FAILED, 900);
    assert_string_equal(judged(), "crash.signal/1");
    reports.at[0].step.id = STEP_BATCH;
    assert_string_equal(judged(), "crash.signal/1");
}

TEST(test_a_killed_rank_is_given_the_line_where_the_others_waited)
{
    for (int per_node = 0; per_node <= 1; per_node++) {
        begin(2, per_node);
        ends(1, SIGKILL, 5);
        raised(ends(0, EXIT(1), 300), 0, LOST, 8);
        if (per_node)
            torchrun_ends(0, TORCHRUN_FAILED, 900);
        assert_string_equal(judged(), "crash.signal/1");
        assert_contains(found.at[0].summary,
                        "1 other rank died because of it, waiting at train.py:8");
    }
}

TEST(test_under_plain_srun_the_verdict_waits_for_the_rank_that_exits_last)
{
    begin(2, 0);
    raised(ends(0, EXIT(1), 300), 0, LOST, 8);
    assert_string_equal(judged(), "");
    ends(1, EXIT(3), 5000);
    assert_string_equal(judged(), "crash.exit/1");
    ends(1, 0, 5000);
    assert_string_equal(judged(), "crash.exit/1");
    assert_contains(found.at[0].advice, "uneven");
}

TEST(test_under_plain_srun_a_wrappers_ranks_count_if_they_are_distinct)
{
    begin(2, 0);
    raised(ends(0, EXIT(1), 300), 0, LOST, 8);
    raised(ends(1, EXIT(1), 400), 0, "bad batch", 7);
    reports.at[1].tasks.at->rank_offset = -1;
    assert_string_equal(judged(), "crash.exit/1");
    reports.at[0].tasks.at->rank_offset = 1;
    assert_string_equal(judged(), "crash.exit/0");
    assert_contains(found.at[0].summary, "rank 0 on n2 raised");
}

TEST(test_ranks_that_srun_or_torchrun_kill_afterwards_are_not_named)
{
    begin(3, 0);
    ends(0, EXIT(1), 300);
    raised(ends(1, SIGKILL, 310), 0, LOST, 8);
    ends(2, SIGKILL, 310);
    assert_string_equal(judged(), "crash.exit/0");
    begin(1, 2);
    ends(1, EXIT(1), 0);
    ends(0, SIGKILL, 30 * SECOND);
    torchrun_ends(0, TORCHRUN_FAILED, 31 * SECOND);
    assert_string_equal(judged(), "crash.exit/1");
}

TEST(test_a_cancelled_job_is_no_crash)
{
    for (int outcome = TORCHRUN_FAILED; outcome <= TORCHRUN_SIGNALLED; outcome++) {
        begin(1, 2); /* without the tracker, a signalled torchrun looks like a failed one */
        ends(0, SIGTERM, 0);
        ends(1, EXIT(1), 300);
        torchrun_ends(0, (enum torchrun_outcome)outcome, 900);
        assert_string_equal(judged(), "");
    }
    assert_string_equal(verdict_state(&reports, &found), "killed");
    for (int signal = SIGKILL; signal <= SIGTERM; signal += SIGTERM - SIGKILL) {
        begin(2, 0);
        ends(0, signal, 0);
        raised(ends(1, signal, 20), 5, LOST, 8);
        assert_string_equal(judged(), "");
    }
}

TEST(test_one_rank_that_is_terminated_under_torchrun_is_named)
{
    begin(1, 2);
    ends(1, SIGTERM, 0);
    raised(ends(0, SIGTERM, 100), 2, LOST, 8);
    torchrun_ends(0, TORCHRUN_FAILED, 900);
    assert_string_equal(judged(), "crash.signal/1");
}

TEST(test_no_rank_is_blamed_for_timing_out_or_for_exiting_like_the_others)
{
    begin(1, 2);
    raised(ends(0, EXIT(1), 300), 0, TIMED_OUT, 8);
    ends(1, SIGTERM, 400);
    torchrun_ends(0, TORCHRUN_FAILED, 900);
    assert_string_equal(judged(), "crash.exit/");
    assert_contains(found.at[0].advice, "only waiting");
    begin(1, 2);
    ends(0, EXIT(1), 0);
    ends(1, EXIT(1), 50);
    torchrun_ends(0, TORCHRUN_FAILED, 900);
    assert_string_equal(judged(), "crash.exit/?");
}

TEST(test_ranks_that_raise_at_one_line_are_named_together)
{
    begin(3, 0);
    raised(ends(0, EXIT(1), 300), 0, "out of memory on GPU 0", 7);
    raised(ends(1, EXIT(1), 300), 0, LOST, 8);
    raised(ends(2, EXIT(1), 900), 600, "out of memory on GPU 2", 7);
    assert_string_equal(judged(), "crash.exit/0,2");
}

TEST(test_an_oom_kill_counts_once_torchrun_has_failed)
{
    auto_ranges struct ranges rank = {0};
    begin(1, 2);
    ends(1, SIGKILL, 0);
    ends(0, SIGTERM, 100);
    ranges_add(&rank, 1, 1);
    finding_set_ranks(findings_add(&reports.at[0].torchrun.findings, CODE_CRASH_OOM, SEVERITY_FAIL,
                                   BLAME_JOB, "rank 1 was killed for want of memory"),
                      &rank);
    assert_string_equal(judged(), "");
    torchrun_ends(0, TORCHRUN_FAILED, 900);
    assert_string_equal(judged(), "crash.oom/1");
    assert_contains(found.at[0].summary, "1 other rank died");
}

TEST(test_a_rank_whose_status_was_lost_is_named_without_one)
{
    begin(1, 2);
    ends(1, 0, 0)->status_unknown = true;
    raised(ends(0, EXIT(1), 300), 2, LOST, 8);
    torchrun_ends(0, TORCHRUN_FAILED, 900);
    assert_string_equal(judged(), "crash.exit/1");
    assert_null(finding_evidence(&found.at[0], "status"));
}

TEST(test_a_programs_own_network_error_is_not_a_peers)
{
    assert_int_equal(training_peer_error("Connection reset by peer"), PEER_NONE);
    assert_int_equal(training_peer_error("DataLoader timed out after 5 seconds"), PEER_NONE);
    assert_int_equal(training_peer_error("[gloo/pair.cc:525] Read error [10.0.0.1]:80: Connection "
                                         "reset by peer"),
                     PEER_LOST);
}
