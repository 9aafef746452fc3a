/* From a node's evidence to the stored finding, its message and the suspects' records. */
#include "base/clock.h"
#include "fake_hub.h"
#include "hub/cluster/node_table.h"
#include "hub/db/db.h"
#include "hub/db/store.h"
#include "hub/jobs/outcomes.h"
#include "hub/jobs/slow_monitor.h"
#include "hub/jobs/slow_ranks.h"
#include "hub/jobs/step_ingest.h"
#include "hub/jobs/user_messages.h"
#include "support.h"

#define NODES 4

static int64_t started;

/* A job with one rank on each node. A rank is -1 for none. */
struct scene {
    int slow_rank, crowded_rank;
    bool ended, by_user;
};

static void report(int rank, struct scene scene)
{
    struct node node = {0};
    struct task task = {rank, .ended = scene.ended ? clock_wall() : 0};
    struct rank_timing timing = {rank, .calls = 1000, .root = -1};
    struct window_count counts[TIMING_WINDOWS];
    struct slow_cause cause = {CAUSE_COMPETITOR,
                               "w",
                               {&(struct range){(uint32_t)rank, (uint32_t)rank}, 1},
                               true,
                               50,
                               "a process takes 50% of CPU 1",
                               .by_user = scene.by_user};
    struct series_span span = {HOUR, TIMING_RECENT_WIDTH};
    for (size_t i = 0; i < TIMING_WINDOWS; i++)
        counts[i] = (struct window_count){40, rank == scene.slow_rank ? 0 : 20};
    rank_timing_set_windows(&timing, SERIES_WHOLE, counts);
    rank_timing_set_windows(&timing, SERIES_RECENT, counts);
    struct step_report own = {
        .step = {.job = 1, .node_index = rank, .node_count = NODES, .started = started},
        .launch = LAUNCH_CLEAN,
        .ended = task.ended,
        .tasks = {&task, 1},
        .timing = {.world = "w",
                   .size = NODES,
                   .since = HOUR,
                   .until = HOUR + TIMING_WINDOWS * span.width - 1,
                   .samples = 320,
                   .spans = {span, span},
                   .ranks = {&timing, 1}},
        .slow_causes = {&cause, rank == scene.crowded_rank}};
    auto_json json_object *event =
        node_event_encode(&(struct node_event){EVENT_STEP_REPORT, .step = own});
    snprintf(node.name, sizeof node.name, "n%d", rank);
    struct node_event received = {0};
    codec_decode(&node_event_schema, &received, event, NULL);
    db_begin(false);
    step_ingest(&node, &received, json_write(received.source));
    codec_free(&node_event_schema, &received);
    assert_int_equal(db_commit(), 0);
}

static void play(struct scene scene)
{
    for (int rank = 0; rank < NODES; rank++)
        report(rank, scene);
    fake_hub_run(10 * SECOND, SECOND / 4);
}

static void start(void)
{
    fake_hub_open("");
    started = clock_wall();
    outcomes_open();
}

static void stop(void)
{
    slow_monitor_close();
    user_messages_close();
    outcomes_close();
    fake_hub_close();
}

static int64_t messages(void)
{
    return store_number(&database, 0, "SELECT count(*) FROM told WHERE code = ?",
                        TEXT(CODE_SLOW_STRAGGLER));
}

static int64_t slow_jobs(void)
{
    return store_number(&database, 0, "SELECT count(*) FROM hit", {0});
}

/* The blame of each finding that `why` gives. */
static const char *blames(void)
{
    CLEANUP(job_query_free) struct job_query query = {0};
    auto_findings struct findings found = {0};
    auto_buf struct buf text = {0};
    job_query_begin_latest(1, &query);
    job_query_load(&query);
    job_query_judge(&query);
    job_query_collect(&query, &found);
    slow_ranks_judge(&query, &found);
    array_each (finding, &found)
        buf_printf(&text, "%s;", blame_names[finding->blame]);
    return format("%s", buf_text(&text));
}

TEST(a_cause_outside_the_job_is_sent_and_stays_in_why)
{
    start();
    play((struct scene){1, 1});
    assert_int_equal(messages(), 1);
    assert_string_equal(blames(), "node;");
    play((struct scene){1, -1, .ended = true});
    assert_string_equal(blames(), "node;");
    assert_int_equal(slow_jobs(), 1);
    stop();
}

TEST(a_competitor_that_holds_nobody_back_is_not_sent_until_it_does)
{
    start();
    play((struct scene){-1, 1});
    assert_string_equal(blames(), "");
    play((struct scene){2, 1});
    assert_string_equal(blames(), "job;");
    assert_int_equal(messages(), 0);
    play((struct scene){1, 1});
    assert_int_equal(messages(), 1);
    stop();
}

TEST(imbalance_is_not_sent_and_counts_against_a_node_unless_it_is_rank_0)
{
    start();
    play((struct scene){0, -1, .ended = true});
    assert_int_equal(slow_jobs(), 0);
    play((struct scene){2, -1, .ended = true});
    assert_string_equal(blames(), "job;");
    assert_int_equal(slow_jobs(), 1);
    assert_int_equal(messages(), 0);
    stop();
}

TEST(a_users_process_does_not_count_against_the_node)
{
    start();
    play((struct scene){1, 1, .by_user = true});
    play((struct scene){1, 1, .by_user = true, .ended = true});
    assert_string_equal(blames(), "node;");
    assert_int_equal(slow_jobs(), 0);
    stop();
}
