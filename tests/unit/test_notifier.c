/* The notifier's queue and retries, in simulated time. Workers are replaced by scripted results. */
#include "base/clock.h"
#include "fake_hub.h"
#include "hub/core/service.h"
#include "hub/db/actions.h"
#include "hub/db/outbox.h"
#include "hub/notify/delivery.h"
#include "hub/notify/notice.h"
#include "hub/notify/notifier.h"
#include "hub/slurm/view.h"
#include "lib/worker.h"
#include "support.h"

#define SETTINGS "notify_command = true\nnotify_gather = 5s\n"
#define STEP (SECOND / 2)

static const char *result;     /* what each attempt prints */
static struct names delivered; /* the texts of the messages */
static int64_t attempts, last_attempt, longest_gap;

static struct worker {
    work_callback *callback;
    void *context;
} attempt;

static void finish_attempt(evutil_socket_t fd, short what, void *unused)
{
    (void)fd, (void)what, (void)unused;
    struct work_done done = {.errors = ""};
    auto_json json_object *message = db_outbox_first("command").message;
    if (text_equal(result, DELIVERY_DONE))
        names_add(&delivered, json_text(message, "text"));
    buf_puts(&done.output, result);
    attempt.callback(attempt.context, &done);
    buf_free(&done.output);
}

/* These three replace lib/worker.c. */
struct worker *worker_call(struct service *service, void (*work)(void *context), int64_t timeout,
                           work_callback *callback, void *context)
{
    (void)work, (void)timeout;
    longest_gap = attempts++ ? max64(longest_gap, clock_steady() - last_attempt) : 0;
    last_attempt = clock_steady();
    attempt = (struct worker){callback, context};
    event_base_once(service->base, -1, EV_TIMEOUT, finish_attempt, NULL, NULL);
    return &attempt;
}

struct worker *worker_run(struct service *service, char *const argv[], const char *input,
                          int64_t timeout, work_callback *callback, void *context)
{
    (void)service, (void)argv, (void)input, (void)timeout, (void)callback, (void)context;
    fail();
    return NULL;
}

void worker_cancel(struct worker *worker)
{
    (void)worker;
}

static void start(const char *attempt_result)
{
    result = attempt_result;
    attempts = 0;
    names_free(&delivered);
    fake_hub_open(SETTINGS);
    slurm_set_error("it is down"); /* so the notifier does not wait for the list of nodes */
    notifier_schedule();
}

static void stop(void)
{
    notifier_close();
    slurm_view_close();
    fake_hub_close();
}

static int64_t add_drain(const char *nodes, bool pending)
{
    return db_action_add(&(struct action_record){"drain", nodes, "memory.low", "low", "rollcall",
                                                 .pending = pending});
}

static bool is_reported_failing(void)
{
    auto_findings struct findings findings = {0};
    notifier_findings(&findings);
    return findings_find(&findings, "hub.no-notify");
}

TEST(test_actions_of_one_moment_are_one_message)
{
    start(DELIVERY_DONE);
    add_drain("n1", false);
    fake_hub_run(2 * SECOND, STEP);
    add_drain("n2", false);
    fake_hub_run(MINUTE, STEP);
    assert_int_equal(attempts, 1);
    assert_contains(delivered.at[0], "Drained n[1-2]");
    assert_false(is_reported_failing());
    stop();
}

static void add_hit(struct step step, const char *node, int64_t since, bool holds_gpu)
{
    auto_findings struct findings notices = {0};
    struct finding *notice = findings_add(&notices, "gpu.lost", SEVERITY_WARN, BLAME_NODE, "lost");
    finding_set_number(notice, "since", since);
    if (!holds_gpu)
        finding_set_number(notice, "gpu_held", 0);
    db_hit_add(&step, node, notice);
}

static void add_gpu_drain(const char *node, int64_t since)
{
    auto_findings struct findings evidence = {0};
    finding_set_number(findings_add(&evidence, "gpu.lost", SEVERITY_FAIL, BLAME_NODE, "lost"),
                       "since", since);
    db_action_add(
        &(struct action_record){"drain", node, "gpu.lost", "lost", "rollcall", &evidence});
}

TEST(test_a_drain_names_each_job_that_its_fault_hit_once)
{
    start(DELIVERY_DONE);
    int64_t since = clock_wall();
    add_hit((struct step){.job = 1}, "n1", since - HOUR, true);
    add_gpu_drain("n1", since);
    add_gpu_drain("n2", since);
    fake_hub_run(SECOND, STEP);
    add_hit((struct step){.job = 5}, "n1", since, false);
    add_hit((struct step){.job = 7}, "n1", since, false);
    add_hit((struct step){.job = 7}, "n2", since, true);
    add_hit((struct step){.job = 12, .array_job = 9, .array_task = 2}, "n2", since, true);
    add_hit((struct step){.job = 20}, "n3", since, true);
    db_slow_job_add(&(struct step){.job = 21}, "n1", true);
    fake_hub_run(MINUTE, STEP);
    assert_contains(delivered.at[0],
                    "\n  The fault hit jobs 7, 9_2 (root), 5 (root, on other GPUs).\n");

    since = clock_wall();
    add_gpu_drain("n4", since);
    for (int job = 100; job < 300; job++)
        add_hit((struct step){.job = job}, "n4", since, true);
    fake_hub_run(MINUTE, STEP);
    assert_contains(delivered.at[1], " 108, 109 (root) and 190 more.\n");
    stop();
}

TEST(test_a_failing_channel_backs_off_and_then_delivers_all_in_order)
{
    start("it exited with 1");
    add_drain("n1", false);
    fake_hub_run(MINUTE, STEP);
    add_drain("n2", false);
    fake_hub_run(HOUR, STEP);
    assert_in_range(attempts, 19, 22);
    assert_in_range(longest_gap, LONGEST_NOTICE_RETRY, LONGEST_NOTICE_RETRY + STEP);
    assert_true(is_reported_failing());

    result = DELIVERY_DONE;
    fake_hub_run(LONGEST_NOTICE_RETRY + SECOND, STEP);
    assert_int_equal(delivered.count, 2);
    assert_contains(delivered.at[0], "Drained n1");
    assert_contains(delivered.at[1], "Drained n2");
    assert_false(is_reported_failing());
    stop();
}

TEST(test_an_undelivered_message_survives_a_restart_and_is_sent_once)
{
    start("it exited with 1");
    add_drain("n1", false);
    fake_hub_run(MINUTE, STEP);
    stop();
    start(DELIVERY_DONE);
    fake_hub_run(MINUTE, STEP);
    assert_int_equal(delivered.count, 1);
    stop();
}

TEST(test_a_message_is_dropped_after_its_lifetime_or_a_permanent_refusal)
{
    start("it exited with 1");
    add_drain("n1", false);
    fake_hub_run(NOTICE_LIFETIME, MINUTE);
    assert_int_equal(db_outbox_count("command"), 1);
    fake_hub_run(2 * LONGEST_NOTICE_RETRY, MINUTE);
    assert_int_equal(db_outbox_count("command"), 0);

    result = DELIVERY_REFUSED "it answers with status 400";
    attempts = 0;
    add_drain("n2", false);
    fake_hub_run(HOUR, SECOND);
    assert_int_equal(attempts, 1);
    assert_int_equal(notifier_counts(CHANNEL_COMMAND).dropped, 2);
    stop();
}

TEST(test_an_action_waits_for_its_outcome_and_a_repeated_failure_is_announced_once)
{
    start(DELIVERY_DONE);
    for (size_t i = 0; i < 3; i++) {
        int64_t id = add_drain("n1", true);
        fake_hub_run(MINUTE, STEP);
        assert_int_equal(delivered.count, i > 0);
        db_action_set_outcome(id, "failed", "access denied");
        fake_hub_run(MINUTE, STEP);
    }
    assert_int_equal(delivered.count, 1);
    assert_contains(delivered.at[0], "Failed to drain n1");
    stop();
}
