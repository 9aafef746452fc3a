/* When the daily report is sent, and what the report reads from the database, in simulated time.
 * Workers run in this process. */
#include <sys/mman.h>

#include "base/clock.h"
#include "base/io.h"
#include "fake_hub.h"
#include "hub/core/service.h"
#include "hub/db/db.h"
#include "hub/db/hits.h"
#include "hub/db/outbox.h"
#include "hub/db/report_rows.h"
#include "hub/drain/controller.h"
#include "hub/report/daily.h"
#include "hub/report/task.h"
#include "hub/slurm/view.h"
#include "hub/suspects/suspect_search.h"
#include "lib/worker.h"
#include "proto/cluster_report.h"
#include "support.h"

struct worker {
    work_callback *callback;
    void *context;
    struct work_done done;
};

static void finish_work(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct worker *worker = context;
    worker->callback(worker->context, &worker->done);
    buf_free(&worker->done.output);
    free(worker);
}

/* These three replace lib/worker.c. */
struct worker *worker_call(struct service *service, void (*work)(void *context), int64_t timeout,
                           work_callback *callback, void *context)
{
    struct worker *worker = xcalloc(1, sizeof *worker);
    auto_close int output = memfd_create("output", 0), saved = dup(STDOUT_FILENO);
    *worker = (struct worker){callback, context, {.errors = ""}};
    fflush(stdout);
    dup2(output, STDOUT_FILENO);
    work(context);
    fflush(stdout);
    dup2(saved, STDOUT_FILENO);
    lseek(output, 0, SEEK_SET);
    fd_read_all(output, MAX_REPLY_BYTES, clock_steady() + timeout, &worker->done.output);
    event_base_once(service->base, -1, EV_TIMEOUT, finish_work, worker, NULL);
    return worker;
}

struct worker *worker_run(struct service *service, char *const argv[], const char *input,
                          int64_t timeout, work_callback *callback, void *context)
{
    (void)service, (void)argv, (void)input, (void)timeout, (void)callback, (void)context;
    return NULL; /* Slurm never answers */
}

void worker_cancel(struct worker *worker)
{
    (void)worker;
}

static void do_nothing(void)
{
}

static void add_no_findings(struct findings *out)
{
    (void)out;
}

static void start(const char *settings)
{
    setenv("TZ", "UTC0", 1);
    tzset();
    fake_hub_open(settings);
    fake_hub_set_clock(DAY - clock_wall() % DAY);
    slurm_set_error("it is down");
    suspect_search_open(do_nothing);
    drain_open(add_no_findings);
    daily_report_open();
}

static void stop(void)
{
    daily_report_close();
    drain_close();
    suspect_search_close();
    slurm_view_close();
    fake_hub_close();
}

TEST(a_change_of_summer_time_neither_skips_nor_repeats_a_report)
{
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    tzset();
    int64_t first = INT64_C(1767222000) * SECOND; /* 2026-01-01T00:00:00 there */
    for (int64_t time_of_day = 0; time_of_day < DAY; time_of_day += 150 * MINUTE) {
        int64_t last = 0, reports = 0;
        for (int64_t now = first; now < first + 365 * DAY; now += 30 * MINUTE)
            if (daily_report_is_due(time_of_day, last, now)) {
                assert_true(!last || llabs(now - last - DAY) <= HOUR);
                last = now;
                reports++;
            }
        assert_int_equal(reports, 365);
    }
}

TEST(the_report_is_sent_once_a_day_across_restarts)
{
    start("notify_command = true\nnotify_report = 7:00 AM\n");
    fake_hub_run(6 * HOUR + 50 * MINUTE, MINUTE);
    assert_int_equal(db_outbox_count("command"), 0);
    fake_hub_run(HOUR, MINUTE);
    auto_json json_object *message = db_outbox_first("command").message;
    assert_contains(json_text(message, "text"), "Rollcall's report from ");

    daily_report_close();
    daily_report_open();
    fake_hub_run(HOUR + MINUTE * 30, MINUTE);
    assert_int_equal(db_outbox_count("command"), 1);

    /* The hub is down at the next 7:00. */
    daily_report_close();
    fake_hub_set_clock(DAY);
    daily_report_open();
    fake_hub_run(30 * MINUTE, MINUTE);
    assert_int_equal(db_outbox_count("command"), 2);
    assert_int_equal(db_outbox_count("webhook"), 0);
    stop();
}

TEST(no_report_is_sent_unless_it_is_asked_for)
{
    start("notify_command = true\n");
    fake_hub_run(DAY + 30 * MINUTE, 10 * MINUTE);
    assert_int_equal(db_outbox_count("command"), 0);
    stop();
}

static void ignore(void *context)
{
    (void)context;
}

static int64_t jobs_hit(uid_t reader)
{
    CLEANUP(cluster_report_free) struct cluster_report report = {0};
    struct report_task *task = report_task_begin(&(struct report_order){0, reader, .done = ignore});
    fake_hub_run(SECOND, SECOND / 50);
    assert_int_equal(codec_parse(&cluster_report_schema, &report, report_task_output(task), NULL),
                     0);
    report_task_free(task);
    return report.job_count;
}

TEST(all_slices_are_read_and_private_jobs_are_left_out)
{
    auto_findings struct findings notices = {0};
    start("");
    findings_add(&notices, "gpu.lost", SEVERITY_FAIL, BLAME_NODE, "it is lost");
    db_begin(false);
    for (int64_t job = 1; job <= 2 * SLICE_ROWS + 5; job++)
        db_hit_add(&(struct step){.job = job, .uid = 1000 + (job > 3)}, "n1", notices.at);
    db_slow_job_add(&(struct step){.job = 99999, .uid = 1000}, "n1", true);
    assert_int_equal(db_commit(), 0);
    assert_int_equal(jobs_hit(0), 2 * SLICE_ROWS + 5);
    assert_int_equal(jobs_hit(1000), 3); /* jobs are private until Slurm has answered */
    stop();
}

TEST(a_suspect_keeps_the_time_when_it_was_first_named)
{
    auto_findings struct findings found = {0}, stored = {0};
    start("");
    for (int64_t time = 1; time <= 3; time++) {
        finding_set_nodes(findings_add(&found, "node.suspect", SEVERITY_WARN, BLAME_NODE, "bad"),
                          format("n%d", (int)time));
        if (time == 3)
            findings_remove(&found, 1);
        db_begin(false);
        db_suspects_store(&found, time);
        assert_int_equal(db_commit(), 0);
    }
    db_suspects_load(&stored);
    assert_int_equal(stored.count, 2);
    assert_int_equal(finding_evidence(&stored.at[0], "named")->number, 3);
    assert_int_equal(finding_evidence(&stored.at[1], "named")->number, 1);
    stop();
}
