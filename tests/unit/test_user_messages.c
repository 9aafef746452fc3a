/* The hub's stored records of messages and hangs. test_delivery.c tests the protocol itself. */
#include <fcntl.h>
#include <signal.h>

#include "base/clock.h"
#include "base/io.h"
#include "hub/cluster/node_table.h"
#include "hub/core/service.h"
#include "hub/db/db.h"
#include "hub/db/hangs.h"
#include "hub/db/steps.h"
#include "hub/db/store.h"
#include "hub/jobs/hang_monitor.h"
#include "hub/jobs/outcomes.h"
#include "hub/jobs/step_ingest.h"
#include "hub/jobs/user_messages.h"
#include "hub/slurm/view.h"
#include "proto/snapshot.h"
#include "support.h"

#define HANG_ID "hang.deadlock#1"

static void restart(void)
{
    if (hub_service.base) {
        user_messages_close();
        outcomes_close();
        db_close();
        event_base_free(hub_service.base);
    }
    hub_service.base = event_base_new();
    hub_service.config = config;
    assert_int_equal(store_open(&database, scratch("hub.db")), 0);
    outcomes_open();
    user_messages_open();
}

/* Fires the earliest timer, which is a delivery's. */
static void run_delivery(void)
{
    event_base_loop(hub_service.base, EVLOOP_ONCE);
}

/* Stores a report of step 1.0, which has two nodes. */
static void report(int64_t node_index, int64_t status, char *shown)
{
    struct node node = {0};
    struct task task = {node_index, .status = status, .ended = status ? HOUR : 0};
    struct step_report own = {.step = {.job = 1, .node_index = node_index, .node_count = 2},
                              .launch = LAUNCH_CLEAN,
                              .ended = task.ended,
                              .tasks = {&task, 1},
                              .shown = {&shown, shown != NULL}};
    auto_json json_object *event =
        node_event_encode(&(struct node_event){EVENT_STEP_REPORT, .step = own});
    snprintf(node.name, sizeof node.name, "n%d", (int)node_index + 1);
    struct node_event received = {0};
    codec_decode(&node_event_schema, &received, event, NULL);
    db_begin(false);
    step_ingest(&node, &received, json_write(received.source));
    codec_free(&node_event_schema, &received);
    assert_int_equal(db_commit(), 0);
}

static void find_hang(char *silent)
{
    auto_findings struct findings found = {0};
    findings_add(&found, CODE_HANG_DEADLOCK, SEVERITY_FAIL, BLAME_JOB, "it hangs");
    finding_set_subject(found.at, "w");
    finding_set_number(found.at, "world_size", 2);
    db_begin(false);
    db_hang_store(1, &(struct verdict_state){"w", found, .cancelled = true, .message_id = HANG_ID});
    assert_int_equal(db_commit(), 0);
    user_messages_notice_hang(1, &(struct names){&silent, silent != NULL});
    run_delivery();
}

static const char *in_flight(void)
{
    store_each (row, &database, "SELECT code, recipient FROM told WHERE recipient NOT NULL", {0})
        return format("%s to %s", row_text(row, 0), row_text(row, 1));
    return "";
}

/* What `why` says of a job, or with `take`, what srun is given. */
static const char *findings_of(int64_t job, bool take)
{
    CLEANUP(job_query_free) struct job_query query = {0};
    auto_findings struct findings found = {0};
    auto_buf struct buf text = {0};
    job_query_begin_latest(job, &query);
    job_query_load(&query);
    job_query_judge(&query);
    db_begin(false);
    job_query_each(step, &query) if (take) user_messages_take(step);
    assert_int_equal(db_commit(), 0);
    job_query_collect(&query, &found);
    findings_render(&found, &text);
    return format("%s", buf_text(&text));
}

TEST(test_a_message_in_flight_stays_with_its_node_across_a_restart_until_it_is_acknowledged)
{
    restart();
    report(0, 0, NULL);
    report(1, 0, NULL);
    find_hang("n1");
    assert_string_equal(in_flight(), HANG_ID " to n2");
    restart();
    run_delivery();
    assert_string_equal(in_flight(), HANG_ID " to n2");
    report(1, 0, HANG_ID);
    run_delivery();
    assert_string_equal(in_flight(), "");
    assert_string_equal(findings_of(1, true), "");
}

TEST(test_srun_gets_a_hang_that_no_node_acknowledged_once)
{
    restart();
    report(0, 0, NULL);
    report(1, 0, NULL);
    find_hang(NULL);
    report(0, SIGKILL, NULL);
    run_delivery();
    assert_string_equal(in_flight(), HANG_ID " to n2");
    report(1, SIGKILL, NULL);
    run_delivery();
    assert_string_equal(in_flight(), "");
    assert_string_equal(findings_of(1, true),
                        "rollcall: it hangs; Rollcall ended the run [hang.deadlock]\n");
    assert_string_equal(findings_of(1, true), "");
}

#define OLD_NOTE(code, subject, evidence)                                                          \
    "{\"code\":\"" code "\",\"severity\":\"fail\",\"blame\":\"job\",\"summary\":\"" subject        \
    "\",\"subject\":\"" subject "\",\"evidence\":{" evidence "}}"
#define WORLD "\"world_size\":4,\"waited\":5000,\"progress\":77"

TEST(test_the_hang_notes_of_format_1_move_to_their_table)
{
    sqlite3 *old;
    auto_buf struct buf sql = {0};
    assert_int_equal(file_read(AT_FDCWD, SOURCE_DIR "/tests/system/format-1/hub.sql", MB, &sql), 0);
    /* clang-format off */
    buf_puts(&sql,
             "UPDATE step SET notes = 'not JSON' WHERE key = 2;"
             "UPDATE step SET notes = '{\"findings\":["
             OLD_NOTE("hang.deadlock", "a", WORLD ",\"cancelled\":1") ","
             OLD_NOTE("launch.step-blocked", "b", "") ","
             OLD_NOTE("hang.stalled", "c", WORLD ",\"ending\":\"time-limit\"") ","
             OLD_NOTE("hang.stopped", "d", WORLD) "]}' WHERE key = 1;");
    /* clang-format on */
    sqlite3_open(scratch("hub.db"), &old);
    assert_int_equal(sqlite3_exec(old, buf_text(&sql), NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(old);
    restart();

    CLEANUP(verdict_states_free) struct verdict_states hangs = {0};
    auto_findings struct findings notes = {0};
    db_hangs_load(1, &hangs);
    db_step_load_notes(1, &notes);
    assert_int_equal(notes.count, 1);
    assert_string_equal(notes.at[0].subject, "b");
    assert_int_equal(hangs.count, 3);
    array_each (hang, &hangs) {
        assert_string_equal(hang->world, hang->verdict.at[0].subject);
        assert_int_equal(hang->progress, 77);
        assert_int_equal(hang->verdict.at[0].evidence.count, 2);
        assert_int_equal(finding_evidence(hang->verdict.at, "waited")->number, 5000);
    }
    assert_contains(findings_of(1, false), "a; Rollcall ended the run [hang.deadlock]");
    assert_contains(findings_of(1, false), "c; so it stayed until the job hit its time limit");
    assert_contains(findings_of(1, false), "d; so it was when last seen");
    assert_null(strstr(findings_of(1, true), "[hang."));
}

TEST(test_an_unreadable_snapshot_is_reported_for_an_array_whose_first_task_has_ended)
{
    char nodes[] = "{\"nodes\": [{\"names\": \"n1\"}]}";
    struct slurm_view view = {0};
    restart();
    codec_parse(&slurm_view_schema, &view, &(struct buf){nodes, strlen(nodes)}, NULL);
    slurm_view_update(&view);
    codec_free(&slurm_view_schema, &view);
    node_table_update();
    report(0, 0, NULL);
    hang_monitor_take_stall(1, "n1", false, 0);
    while (!node_query_last_id())
        event_base_loop(hub_service.base, EVLOOP_ONCE);
    node_query_take_answer(&(struct node_answer){xstrdup("n1"), .request = node_query_last_id(),
                                                 .format = WORLD_FORMAT + 1});
    event_base_loop(hub_service.base, EVLOOP_ONCE);

    struct step_report ended = {.step = {.job = 2, .node_count = 1}, .ended = HOUR},
                       running = {.step = {.job = 1, .node_count = 1}};
    struct job_query array = {.count = 2,
                              .steps = {{.reports = {&ended, 1}}, {.reports = {&running, 1}}}};
    auto_findings struct findings found = {0};
    hang_monitor_add_unusable(&array, 1, &found);
    assert_non_null(findings_find(&found, CODE_HANG_NO_SNAPSHOT));
    hang_monitor_close();
    node_table_close();
    slurm_view_close();
}
