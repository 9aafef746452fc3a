/* What the hub deletes from its database, in simulated time. */
#include "base/clock.h"
#include "fake_hub.h"
#include "hub/core/service.h"
#include "hub/db/actions.h"
#include "hub/db/db.h"
#include "hub/db/nodes.h"
#include "hub/db/retention.h"
#include "hub/db/steps.h"
#include "hub/db/store.h"
#include "support.h"

#define rows(table) store_number(&database, -1, "SELECT count(*) FROM " table, {0})

static const struct node node = {.name = "n1"};

static void start(const char *settings)
{
    fake_hub_open(settings);
    retention_open();
}

static void stop(void)
{
    retention_close();
    fake_hub_close();
}

static void add_step(int64_t job, bool troubled, int bytes)
{
    auto_json json_object *report = json_object_new_object();
    json_set_text(report, "world", "w");
    json_set_text(report, "program", format("%*s", bytes, ""));
    db_begin(false);
    int64_t key = db_step_insert(&(struct step){.job = job, .started = clock_wall()}, 0, troubled);
    db_report_store(key, "w", node.name, json_write(report));
    assert_int_equal(db_commit(), 0);
}

TEST(test_steps_and_notes_expire_but_actions_and_a_nodes_latest_stream_do_not)
{
    start("keep = 2d");
    add_step(1, true, 1);
    db_node_add_note(&node, clock_wall(), "has rebooted");
    db_action_add(&(struct action_record){"drain", "n1", .actor = "root"});
    db_stream_advance(&node, "first", 1);
    fake_hub_run(HOUR, MINUTE);
    db_stream_advance(&node, "second", 1);
    fake_hub_run(DAY, 10 * MINUTE);
    add_step(2, false, 1);
    assert_int_equal(rows("step") + rows("past") + rows("stream"), 5);

    fake_hub_run(DAY + 2 * HOUR, 10 * MINUTE);
    assert_int_equal(rows("step"), 1);
    assert_int_equal(rows("step WHERE job = 2"), 1);
    assert_int_equal(rows("part"), 1);
    assert_int_equal(rows("past"), 0);
    assert_int_equal(rows("action"), 1);
    assert_int_equal(db_stream_advance(&node, "second", 1), 1);
    assert_int_equal(rows("stream"), 1);
    stop();
}

TEST(test_a_clock_that_jumps_forward_expires_nothing)
{
    start("keep = 2d");
    add_step(1, false, 1);
    fake_hub_set_clock(365 * DAY);
    fake_hub_run(HOUR, MINUTE);
    assert_int_equal(rows("step"), 1);
    stop();
}

TEST(test_a_full_database_loses_its_oldest_healthy_steps_before_a_troubled_one)
{
    start("");
    hub_service.config.database_max = db_size() + MB;
    add_step(1, true, 100 * KB);
    for (int64_t job = 2; job <= 30; job++) {
        fake_hub_run(MINUTE, MINUTE);
        add_step(job, false, 100 * KB);
    }
    fake_hub_run(MINUTE, MINUTE);
    assert_in_range(rows("step"), 8, 10);
    assert_int_equal(rows("step WHERE job IN (1, 29, 30)"), 3);
    assert_int_equal(rows("step WHERE job BETWEEN 2 AND 20"), 0);
    stop();
}
