/* Jobs that share an id, from the nodes' reports to the steps that a query loads. */
#include <signal.h>

#include "hub/core/service.h"
#include "hub/db/db.h"
#include "hub/db/identity.h"
#include "hub/db/store.h"
#include "hub/jobs/array_summary.h"
#include "hub/jobs/job_query.h"
#include "hub/jobs/outcomes.h"
#include "hub/jobs/step_ingest.h"
#include "hub/jobs/user_messages.h"
#include "support.h"

#define T0 (20000 * DAY)
#define ANN 1000
#define BOB 1001

static void shut_down(void)
{
    if (!database.db)
        return;
    user_messages_close();
    outcomes_close();
    db_close();
    event_base_free(hub_service.base);
}

static void boot(void)
{
    shut_down();
    hub_service.base = event_base_new();
    assert_int_equal(store_open(&database, scratch("hub.db")), 0);
    outcomes_open();
}

/* Stores the report of a node whose one task has ended, 100 ms after `step.started`, or after
 * `lasts` if that is given. Times in the step count from T0. */
struct report {
    const char *node;
    struct step step;
    int64_t status, lasts;
};

static void store_report(struct report report)
{
    struct step *step = &report.step;
    step->job = step->job ? step->job : 1;
    step->uid = step->uid ? step->uid : ANN;
    step->started += T0;
    step->submitted += step->submitted ? T0 : 0;
    step->nodelist = step->nodelist ? step->nodelist : (char *)report.node;
    step->node_count = step->task_count = step->local_tasks = 1;
    struct task task = {.status = report.status,
                        .ended = step->started + (report.lasts ? report.lasts : 100)};
    struct node node = {0};
    text_set(node.name, report.node);
    auto_json json_object *event = node_event_encode(&(struct node_event){
        EVENT_STEP_REPORT,
        .step = {.step = *step, .launch = LAUNCH_CLEAN, .ended = task.ended, .tasks = {&task, 1}}});
    struct node_event received = {0};
    codec_decode(&node_event_schema, &received, event, NULL);
    db_begin(false);
    step_ingest(&node, &received, json_write(received.source));
    codec_free(&node_event_schema, &received);
    assert_int_equal(store_commit(&database), 0);
}

#define report(...) store_report((struct report){__VA_ARGS__})

static struct job_identity find(int64_t job, int64_t viewer, int64_t submitted)
{
    return identity_find(&(struct job_name){job, -1, -1}, viewer, submitted);
}

/* Each part that `why JOB` would show this user, as STEP@NODE. */
static const char *shown(int64_t job, int64_t viewer)
{
    struct job_identity found = find(job, viewer, 0);
    CLEANUP(job_query_free)
    struct job_query job_query = {.name = {found.job, -1, -1},
                                  .uid = found.uid,
                                  .generation = found.generation,
                                  .submitted = found.submitted,
                                  .array_job = found.array_job};
    auto_buf struct buf text = {0};
    job_query_load(&job_query);
    for (size_t i = 0; i < job_query.count; i++)
        array_each (report, &job_query.steps[i].reports)
            buf_printf(&text, "%s%s@%s", text.length ? " " : "", step_name(&report->step).text,
                       report->node);
    assert_string_equal(db_error(), "");
    return format("%s", buf_text(&text));
}

/* What `suspects` reads. */
static const char *outcomes(void)
{
    auto_buf struct buf text = {0};
    outcomes_catch_up();
    store_each (row, &database, "SELECT nodes, ending > 1 FROM outcome ORDER BY started", {0})
        buf_printf(&text, "%s%s:%s", text.length ? " " : "", row_text(row, 0),
                   row_number(row, 1) ? "failed" : "well");
    return format("%s", buf_text(&text));
}

TEST(test_a_job_that_reuses_an_id_within_a_second_is_another_job_in_any_order_of_reports)
{
    struct report reports[] = {{"n1", {.submitted = 1, .started = 10}, SIGSEGV},
                               {"n2", {.submitted = 500, .started = 510}}};
    for (size_t first = 0; first < 2; first++) {
        boot();
        store_report(reports[first]);
        store_report(reports[!first]);
        assert_string_equal(shown(1, ANN), "1.0@n2");
        assert_string_equal(outcomes(), "n1:failed n2:well");
        store_run(&database, "DELETE FROM step", {0});
        store_run(&database, "DELETE FROM outcome", {0});
    }
}

TEST(test_another_users_job_with_the_id_leaves_the_old_record_whole)
{
    boot();
    report("n1", {.submitted = 1, .started = 10}, SIGSEGV);
    report("n2", {.uid = BOB, .submitted = 5000, .started = 5010});
    assert_int_equal(find(1, BOB, 0).uid, BOB);
    assert_int_equal(find(1, ANN, 0).uid, BOB);
    assert_int_equal(identity_latest_of_user(ANN).submitted, T0 + 1);
    assert_string_equal(outcomes(), "n1:failed n2:well");
}

TEST(test_srun_gets_no_answer_about_an_earlier_job_with_its_id)
{
    boot();
    report("n1", {.submitted = 1, .started = 10}, SIGSEGV);
    report("n1", {.job = 2, .started = 10}, SIGSEGV);
    assert_int_equal(find(1, ANN, T0 + 1).uid, ANN);
    assert_int_equal(find(1, ANN, T0 + 5000).uid, -1);
    assert_int_equal(find(1, BOB, T0 + 1).uid, -1);
    assert_int_equal(find(2, ANN, T0 + 1).uid, ANN); /* its node has an older plugin */
    assert_int_equal(find(2, ANN, T0 + HOUR).uid, -1);
}

TEST(test_without_a_submit_time_a_step_that_starts_twice_is_another_job)
{
    boot();
    report("n1", {.started = 0}, SIGSEGV);
    report("n1", {.started = 5 * SECOND});
    report("n2", {.started = 10 * SECOND}, SIGSEGV);
    report("n1", {.started = 0}, SIGSEGV); /* sent again by a daemon that has restarted */
    assert_string_equal(shown(1, ANN), "1.0@n2");
    assert_string_equal(outcomes(), "n1:failed n1:well n2:failed");
}

TEST(test_without_a_submit_time_a_script_bounds_its_job)
{
    boot();
    report("n1", {.started = 0}, SIGSEGV);
    report("n2", {.id = STEP_BATCH, .started = 5 * SECOND}, .lasts = 10 * SECOND);
    report("n2", {.id = 0, .started = 10 * SECOND});
    assert_string_equal(shown(1, ANN), "1.batch@n2 1.0@n2");
    report("n3", {.id = 1, .started = 20 * SECOND});
    assert_string_equal(shown(1, ANN), "1.1@n3");
}

TEST(test_slow_nodes_wrong_clocks_and_missing_submit_times_do_not_split_a_job)
{
    boot();
    report("n1", {.id = STEP_BATCH, .started = 10}, .lasts = HOUR);
    report("n1", {.nodelist = "n[1-3]", .submitted = 1, .started = MINUTE});
    report("n2", {.nodelist = "n[1-3]", .node_index = 1, .started = 9 * MINUTE});
    report("n3", {.nodelist = "n[1-3]", .node_index = 2, .submitted = 1, .started = -MINUTE});
    report("n2", {.id = 1, .started = 20 * MINUTE}); /* srun --jobid */
    report("n3", {.id = 2, .submitted = 1, .started = 2 * HOUR});
    assert_string_equal(shown(1, ANN), "1.batch@n1 1.0@n1 1.0@n2 1.0@n3 1.1@n2 1.2@n3");
}

TEST(test_a_requeued_job_is_one_job_with_an_outcome_for_each_run)
{
    boot();
    report("n1", {.id = STEP_BATCH, .submitted = 1, .started = 10});
    report("n1", {.submitted = 1, .started = 20}, SIGSEGV);
    report("n2", {.submitted = 1, .started = 3 * MINUTE + 10});
    report("n2", {.id = STEP_BATCH, .submitted = 1, .started = 3 * MINUTE});
    assert_string_equal(shown(1, ANN), "1.batch@n1 1.0@n1 1.batch@n2 1.0@n2");
    assert_string_equal(outcomes(), "n1:failed n2:well");
    struct step step = {.job = 1, .uid = ANN, .generation = find(1, ANN, 0).generation};
    assert_int_equal(identity_count_requeues(&step), 1);
}

/* The findings that `why` gives, one summary a line. For an array, its troubled tasks come first.
 */
static const char *explained(const char *job)
{
    CLEANUP(job_query_free) struct job_query query = {0};
    CLEANUP(array_summary_free) struct array_summary summary = {0};
    auto_findings struct findings findings = {0};
    auto_buf struct buf text = {0};
    assert_int_equal(job_name_parse(&query.name, job), 0);
    struct job_identity found = identity_find(&query.name, ANN, 0);
    query = (struct job_query){.name = query.name,
                               .uid = found.uid,
                               .generation = found.generation,
                               .submitted = found.submitted,
                               .array_job = found.array_job};
    job_query_load(&query);
    if (job_query_is_array(&query)) {
        array_summarize(&query, &summary);
        buf_printf(&text, "%s of %s\n", ranges_label(&summary.troubled).text,
                   ranges_label(&summary.started).text);
    }
    job_query_judge(&query);
    job_query_collect(&query, &findings);
    job_query_label(&query, &findings);
    array_each (finding, &findings)
        buf_printf(&text, "%.*s\n", (int)strcspn(finding->summary, "("), finding->summary);
    assert_string_equal(db_error(), "");
    return format("%s", buf_text(&text));
}

TEST(test_each_run_of_a_requeued_job_has_its_own_verdict)
{
    boot();
    report("n1", {.submitted = 1, .started = 10}, SIGSEGV);
    assert_string_equal(explained("1"), "rank 0 on n1 died of SIGSEGV \n");
    report("n1", {.submitted = 1, .started = 3 * MINUTE}, SIGSEGV);
    report("n1", {.submitted = 1, .started = 6 * MINUTE});
    assert_string_equal(explained("1"), "in the first run: rank 0 on n1 died of SIGSEGV \n"
                                        "in restart 1: rank 0 on n1 died of SIGSEGV \n");
}

TEST(test_an_array_of_thousands_shows_one_task_for_each_kind_of_failure)
{
    enum { TASKS = 3000 };
    boot();
    for (int64_t task = 0; task < TASKS; task++) {
        const char *node = format("n%d", (int)task % 50);
        int status = task == 7 ? SIGBUS : task >= 10 && task != 2000 ? SIGSEGV : 0;
        struct step step = {.job = task == TASKS - 1 ? 1 : task + 2,
                            .id = STEP_BATCH,
                            .array_job = 1,
                            .array_task = task,
                            .submitted = 1,
                            .started = 10 + task * SECOND};
        report(node, step, status ? (128 + status) << 8 : 0);
        step.id = 0;
        report(node, step, status);
    }
    assert_string_equal(explained("1"), "7,10-1999,2001-2999 of 0-2999\n"
                                        "task 1_7: rank 0 on n7 died of SIGBUS \n"
                                        "task 1_10: rank 0 on n10 died of SIGSEGV \n");
    assert_string_equal(explained("1_1234"), "rank 0 on n34 died of SIGSEGV \n");
    assert_string_equal(explained("1236"), "rank 0 on n34 died of SIGSEGV \n");
    assert_string_equal(explained("1_2000"), "");

    /* A later array with the same id has none of these tasks. */
    report("n1", {.job = 2, .array_job = 1, .submitted = DAY, .started = DAY});
    assert_string_equal(explained("1"), " of 0\n");
}

TEST(test_an_array_that_reuses_an_id_has_only_its_own_tasks)
{
    boot();
    report("n1", {.job = 2, .array_job = 1, .submitted = 1, .started = 10});
    report("n1", {.job = 1, .array_job = 1, .array_task = 1, .submitted = 1, .started = 20});
    report("n2", {.job = 2, .array_job = 1, .submitted = HOUR, .started = HOUR});
    assert_string_equal(shown(1, ANN), "1_0.0@n2");
    report("n3", {.job = 3, .array_job = 1, .array_task = 1, .started = HOUR + 10});
    assert_string_equal(shown(1, ANN), "1_0.0@n2 1_1.0@n3");

    /* Any job can claim to be in an array. */
    report("n4", {.job = 9, .uid = BOB, .array_job = 1, .submitted = DAY, .started = DAY});
    assert_string_equal(shown(1, BOB), "1_0.0@n4");
    assert_string_equal(shown(1, ANN), "1_0.0@n2 1_1.0@n3");
    assert_int_equal(find(1, 0, 0).uid, ANN);
}

TEST(test_a_heterogeneous_job_reuses_the_ids_of_all_its_components)
{
    boot();
    report("n1", {.job = 1, .uid = BOB, .submitted = 1, .started = 10});
    report("n1", {.job = 2, .uid = BOB, .submitted = 2, .started = 20});
    report("n3", {.job = 2, .het_job = 1, .node_index = 1, .submitted = HOUR, .started = HOUR});
    assert_int_equal(find(1, BOB, 0).uid, BOB); /* so far it is only a claim */
    report("n2", {.job = 1, .submitted = HOUR, .started = HOUR});
    assert_string_equal(shown(1, ANN), "1.0@n2 1.0@n3");
    assert_string_equal(shown(2, ANN), "1.0@n2 1.0@n3");
    report("n4", {.job = 2, .submitted = DAY, .started = DAY});
    assert_string_equal(shown(2, ANN), "2.0@n4");
}

TEST(test_slurms_job_supersedes_a_stored_one_only_if_no_clock_can_explain_it)
{
    struct job_identity stored = {.uid = ANN, .started = T0};
    assert_true(identity_is_superseded(&stored, ANN, T0 + SECOND, 0));
    assert_true(identity_is_superseded(&stored, BOB, 0, 0));
    assert_false(identity_is_superseded(&stored, ANN, T0, 0));
    assert_false(identity_is_superseded(&stored, ANN, 0, 0)); /* requeued */
    assert_false(identity_is_superseded(&stored, ANN, T0 + MINUTE, -MINUTE));
    assert_false(identity_is_superseded(&stored, ANN, T0, HOUR));
    stored.submitted = T0 + MINUTE;
    assert_false(identity_is_superseded(&stored, ANN, T0 + MINUTE, 0));
}

TEST(test_many_failed_steps_do_not_hide_the_latest_nor_many_clean_ones_a_failure)
{
    boot();
    for (int64_t job = 1; job <= 2; job++) {
        for (int64_t id = 0; id < 100; id++)
            report("n1", {.job = job, .id = id, .started = id * SECOND, .submitted = 1},
                   (job == 1 ? id < 99 : id == 0) ? SIGSEGV : 0);
        CLEANUP(job_query_free) struct job_query query = {0};
        job_query_begin_latest(job, &query);
        job_query_load(&query);
        assert_int_equal(query.count, MAX_STEPS_SHOWN);
        assert_true(step_report_has_failed_task(query.steps[0].reports.at));
        assert_int_equal(query.steps[query.count - 1].reports.at[0].step.id, 99);
    }
}
