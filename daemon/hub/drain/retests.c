/* Does the work of each step of policy/retest.h.
 *
 * A test is stored before it begins: its entry in the history has the node's reason, and the node's
 * hold has that entry's id. The policy leaves such a node alone. A hold that names no running test
 * was left by an earlier run of the hub, and its node is kept out.
 */
#include "hub/drain/retests.h"

#include "base/clock.h"
#include "hub/cluster/node_query.h"
#include "hub/cluster/node_session.h"
#include "hub/cluster/node_table.h"
#include "hub/core/service.h"
#include "hub/db/actions.h"
#include "hub/db/db.h"
#include "hub/db/nodes.h"
#include "hub/drain/controller.h"
#include "hub/policy/retest.h"
#include "hub/slurm/helper.h"
#include "hub/slurm/view.h"

#define TICK (SECOND / 10)
#define IDLE_TICK SECOND
#define MAX_AT_ONCE 32
#define MAX_RECHECKS 10
#define RETRY_AFTER (5 * SECOND)
#define LEASE (30 * SECOND)       /* a test is given up if its command does not ask for this long */
#define SHORT_LEASE (3 * SECOND)  /* the same, once another command asks for the node */
#define KEEP_RESULT (10 * MINUTE) /* after the command last asked */

/* One node's test. Times are on the steady clock, except for `checked_at`. */
struct entry {
    TAILQ_ENTRY(entry) link;
    struct retest test;
    char node[MAX_HOST_NAME + 1];
    int64_t batch, id, action; /* `id` and `action` are in the history: the test, and its result */
    char *reason, *actor, *note, *program;
    int64_t polled_at, step_began, retry_at, answered_at, checked_at;
    int rechecks;
    bool stalled; /* its clean-up waits for slurmctld */
    struct worker *worker;
    struct node_query *query;
};

static TAILQ_HEAD(, entry) entries = TAILQ_HEAD_INITIALIZER(entries);
static struct event *timer;

static void cancel_step(struct entry *entry)
{
    worker_cancel(entry->worker);
    node_query_free(entry->query);
    entry->worker = NULL;
    entry->query = NULL;
    entry->answered_at = 0;
    entry->step_began = clock_steady();
    timer_hasten(timer, 0);
}

static void advance(struct entry *entry, enum retest_result result, const char *detail)
{
    enum retest_step step = entry->test.step;
    retest_advance(&entry->test, result, detail);
    entry->stalled = entry->test.step == step;
    entry->retry_at = entry->stalled ? clock_steady() + RETRY_AFTER : 0;
    if (entry->stalled)
        log_info("cannot clean up after the test of %s yet: %s", entry->node, detail);
    cancel_step(entry);
}

static void abort_test(struct entry *entry, const char *why)
{
    if (retest_abort(&entry->test, why))
        cancel_step(entry);
}

static struct entry *entry_add(const struct node *node, const char *reason, const char *actor)
{
    struct entry *entry = xcalloc(1, sizeof *entry);
    *entry = (struct entry){.reason = xstrdup(text_or(reason, "no reason given")),
                            .actor = xstrdup(actor),
                            .polled_at = clock_steady()};
    text_set(entry->node, node->name);
    TAILQ_INSERT_TAIL(&entries, entry, link);
    return entry;
}

static void entry_free(struct entry *entry)
{
    cancel_step(entry);
    TAILQ_REMOVE(&entries, entry, link);
    free(entry->reason);
    free(entry->actor);
    free(entry->note);
    free(entry->program);
    free(entry);
}

/* The action that ends the test: a resume, or a new reason. NULL if there is none. */
static struct action *final_action(const struct entry *entry, const struct node *node,
                                   struct plan *plan)
{
    if (entry->test.step == STEP_RELEASE) {
        auto_free char *summary =
            text_format("%s%spassed its checks and %s (%s)", text_or(entry->note, ""),
                        text_or(entry->note, NULL) ? "; " : "",
                        entry->program ? "the test program" : "the launch of a job", entry->actor);
        return plan_add(plan, VERB_RESUME, HOLD_ADMIN, "", summary);
    }
    const char *code = entry->test.step == STEP_KEEP_OUT && text_after(entry->reason, REASON_PREFIX)
                           ? retest_new_code(&entry->test, &node->hold)
                           : NULL;
    return code ? plan_add(plan, VERB_RELABEL, HOLD_ADMIN, code, entry->test.detail) : NULL;
}

static void record_final_action(struct entry *entry, bool done, const char *error)
{
    CLEANUP(plan_free) struct plan plan = {0};
    struct node *node = cluster_find(node_table(), entry->node);
    const struct action *action = node ? final_action(entry, node, &plan) : NULL;
    db_begin(true);
    db_action_set_outcome(entry->action, done ? "done" : "failed", done ? NULL : error);
    /* A resume dates from the last check, so that a fault since then drains the node again. */
    if (action && done)
        policy_record(node, action, false,
                      action->verb == VERB_RESUME ? entry->checked_at : policy_time());
    db_commit_holds(node_table());
    entry->action = 0;
}

static void on_outcome(void *context, const struct work_done *done)
{
    struct entry *entry = context;
    struct retest_outcome outcome = {0};
    entry->worker = NULL;
    if (codec_parse(&retest_outcome_schema, &outcome, &done->output, NULL) < 0 ||
        !work_succeeded(done)) {
        free(outcome.detail);
        outcome = (struct retest_outcome){
            RETEST_UNTESTED,
            text_format("asking Slurm failed: %s",
                        text_or(done->failure, text_or(done->errors, "no reply")))};
    }
    bool passed = outcome.result == RETEST_PASSED;
    if (entry->action && (passed || entry->test.step == STEP_RELEASE))
        record_final_action(entry, passed, outcome.detail);
    advance(entry, outcome.result, text_or(outcome.detail, ""));
    codec_free(&retest_outcome_schema, &outcome);
}

static void send_order(struct entry *entry, const struct node *node,
                       enum retest_operation operation)
{
    CLEANUP(plan_free) struct plan plan = {0};
    const struct config *config = hub_config();
    const struct action *action = final_action(entry, node, &plan);
    if (action && !entry->action) {
        db_begin(true);
        int64_t id = db_action_add(&(struct action_record){
            verb_names[action->verb], node->name, action->code, action->reason, entry->actor,
            .pending = true, .quiet = action->verb == VERB_RELABEL});
        entry->action = db_commit() < 0 ? 0 : id;
    }
    /* Keeping the node out was stored with the test, so it does not wait for the store. */
    if (operation == OPERATION_RELEASE && !entry->action) {
        advance(entry, RETEST_UNTESTED, "it passed, but the hub cannot store the resume");
        return;
    }
    struct retest_order order = {operation,
                                 entry->node,
                                 entry->reason,
                                 action && operation == OPERATION_KEEP_OUT ? action->reason : NULL,
                                 entry->program,
                                 config->test_user,
                                 config->test_options,
                                 config->test_timeout};
    entry->worker = slurm_send_retest_order(&order, on_outcome, entry);
}

static void on_answer(void *context)
{
    struct entry *entry = context;
    entry->answered_at = clock_steady();
    timer_hasten(timer, 0);
}

/* Sends the command, once. Returns the answer; or NULL while it waits, or if the step has ended. */
static const struct node_answer *ask_node(struct entry *entry, const struct node *node,
                                          const struct node_command *command)
{
    if (!entry->query)
        entry->query = node_query_begin(&(struct names){(char *[]){entry->node}, 1}, command,
                                        RETEST_CHECK_TIMEOUT, on_answer, entry);
    if (entry->answered_at ? !entry->query->answers.count : node->silent)
        advance(entry, RETEST_UNTESTED, "its rollcalld does not answer");
    return entry->answered_at ? entry->query->answers.at : NULL;
}

static void run_checks(struct entry *entry, struct node *node)
{
    /* The kernel log's faults are from before the repair. The history has them. */
    if (!entry->query && entry->test.step == STEP_CHECK && !entry->test.dry_run)
        array_each (finding, &node->findings)
            if (finding_is_logged_fault(finding))
                node_send_command(node,
                                  &(struct node_command){COMMAND_CLEAR, .code = finding->code});
    const struct node_answer *answer =
        ask_node(entry, node, &(struct node_command){COMMAND_CHECK, .fresh = true});
    if (!answer)
        return;
    if (!text_equal(answer->health_seq, session_of(node)->health_seq)) {
        /* The results are on their way, or later ones have replaced them. */
        if (clock_steady() - entry->answered_at < RETRY_AFTER)
            return;
        if (++entry->rechecks > MAX_RECHECKS)
            advance(entry, RETEST_UNTESTED, "the results of its checks have not arrived");
        else
            cancel_step(entry);
        return;
    }
    entry->checked_at = policy_time();
    const struct finding *failed = retest_failed_check(&entry->test, node, entry->checked_at);
    auto_free char *detail =
        failed
            ? text_format("a check fails%s: %s [%s]",
                          entry->test.step == STEP_RECHECK ? " after the test program" : "",
                          finding_evidence(failed, "uid") ? "see rollcall node" : failed->summary,
                          failed->code)
            : NULL;
    advance(entry, failed ? RETEST_FAILED : RETEST_PASSED, detail);
}

/* Slurm does not report a failed Prolog or Epilog on a node that is drained already. */
static void check_job_scripts(struct entry *entry, const struct node *node)
{
    if (!node->has_job_scripts) {
        advance(entry, RETEST_PASSED, NULL);
        return;
    }
    struct node_command command = {
        COMMAND_SCRIPT_LOG,
        .script_log = {.log = slurm_view()->settings.slurmd_log,
                       .name = entry->node,
                       .host = (char *)slurm_view_host_of(slurm_view(), node->name),
                       .within = policy_time() - entry->checked_at}};
    const struct node_answer *answer = ask_node(entry, node, &command);
    if (answer)
        advance(entry, answer->failure ? RETEST_FAILED : RETEST_PASSED, answer->failure);
}

/* Stores the result, and gives the node back to the policy. */
static void settle(struct entry *entry, struct node *node)
{
    const struct retest *test = &entry->test;
    bool failed = test->result == RETEST_FAILED, passed = test->result == RETEST_PASSED;
    db_begin(true);
    db_action_set_outcome(entry->id,
                          passed   ? "done"
                          : failed ? "failed"
                                   : "skipped",
                          passed ? NULL : test->detail);
    if (node) {
        node->hold.test = 0;
        node->hold_changed = true;
    }
    db_commit_holds(node_table());
    log_info("test %s: %s", entry->node, passed ? "passed" : test->detail);
    advance(entry, RETEST_PASSED, NULL);
}

static void do_step(struct entry *entry, struct node *node)
{
    switch (entry->test.step) {
    case STEP_QUEUED:
        if (node->silent || !node->has_reported)
            advance(entry, RETEST_UNTESTED, "its rollcalld does not report; start that first");
        else
            advance(entry, RETEST_PASSED, NULL);
        break;
    case STEP_INSPECT:
        if (entry->test.dry_run)
            advance(entry, RETEST_PASSED, NULL);
        else
            send_order(entry, node, OPERATION_INSPECT);
        break;
    case STEP_CHECK:
    case STEP_RECHECK:
        run_checks(entry, node);
        break;
    case STEP_RUN:
        send_order(entry, node, OPERATION_RUN);
        break;
    case STEP_SCRIPTS:
        check_job_scripts(entry, node);
        break;
    case STEP_CONFIRM:
        if (entry->polled_at > entry->step_began)
            advance(entry, RETEST_PASSED, NULL);
        break;
    case STEP_RELEASE:
        send_order(entry, node, OPERATION_RELEASE);
        break;
    case STEP_KEEP_OUT:
        send_order(entry, node, OPERATION_KEEP_OUT);
        break;
    case STEP_SETTLE:
        entry->stalled = slurm_error();
        if (drain_has_view_after(entry->step_began))
            settle(entry, node);
        break;
    case STEP_DONE:
        break;
    }
}

static struct entry *running_test(const struct node *node)
{
    struct entry *entry;
    TAILQ_FOREACH (entry, &entries, link)
        if (entry->id == node->hold.test && entry->test.step != STEP_DONE)
            return entry;
    return NULL;
}

static bool recover(const struct action_record *action, void *context)
{
    const struct node *node = context;
    struct entry *entry =
        entry_add(node, action->id == node->hold.test ? action->reason : node->reason, "rollcall");
    entry->id = node->hold.test;
    entry->test.dry_run = action->dry_run;
    abort_test(entry, "the hub stopped during the test");
    return false;
}

static void recover_all(void)
{
    static int64_t due;
    if (clock_steady() < due)
        return;
    due = clock_steady() + IDLE_TICK;
    array_each (node, &node_table()->nodes)
        if (node->hold.test && !running_test(node))
            db_actions_each(node->hold.test, recover, node);
}

static bool is_under_way(const struct entry *entry)
{
    return entry->worker || (entry->test.step > STEP_QUEUED && entry->test.step < STEP_KEEP_OUT);
}

static void on_tick(void)
{
    int64_t now = clock_steady();
    int under_way = 0;
    struct entry *entry;
    recover_all();
    TAILQ_FOREACH (entry, &entries, link)
        under_way += is_under_way(entry);
    timer_hasten(timer, IDLE_TICK);
    for (struct entry *next = TAILQ_FIRST(&entries); (entry = next);) {
        next = TAILQ_NEXT(entry, link);
        if (entry->test.step == STEP_DONE) {
            if (now - entry->polled_at > KEEP_RESULT)
                entry_free(entry);
            continue;
        }
        timer_hasten(timer, TICK);
        struct node *node = cluster_find(node_table(), entry->node);
        under_way -= is_under_way(entry);
        if (!node || now - entry->polled_at > LEASE)
            abort_test(entry, node ? "the command was killed, or lost the hub"
                                   : "Slurm no longer has the node");
        bool has_room =
            under_way < MAX_AT_ONCE || is_under_way(entry) || entry->test.step == STEP_SETTLE;
        if (!node && !entry->worker)
            settle(entry, NULL);
        else if (!entry->worker && has_room && now >= entry->retry_at)
            do_step(entry, node);
        under_way += is_under_way(entry);
    }
}

enum retest_conflict retests_conflict(const struct node *node, int64_t arrived)
{
    struct entry *entry = node->hold.test ? running_test(node) : NULL;
    if (entry && entry->test.result == RETEST_RUNNING && entry->polled_at > arrived + SECOND)
        return CONFLICT_RUNNING;
    if (entry && clock_steady() - max64(entry->polled_at, arrived) > SHORT_LEASE)
        abort_test(entry, "the command was killed, and run again");
    return node->hold.test ? CONFLICT_WAIT : CONFLICT_NONE;
}

static bool is_out(const struct node *node)
{
    return node->drained || node->down || node_would_drain(node);
}

static void store_test(struct entry *entry, struct node *node)
{
    auto_findings struct findings faults = {0};
    array_each (finding, &node->findings)
        if (finding_is_fault(finding))
            finding_set_nodes(findings_copy(&faults, finding), node->name);
    entry->id = node->hold.test = db_action_add(
        &(struct action_record){"test", node->name, node->hold.code, entry->reason, entry->actor,
                                &faults, entry->test.dry_run, .pending = true, .quiet = true});
    node->hold_changed = true;
}

int64_t retests_begin(const struct indexes *nodes, const char *actor, const char *note)
{
    static int64_t last_batch;
    bool any_out = false;
    array_each (index, nodes)
        any_out |= is_out(&node_table()->nodes.at[*index]);
    if (!any_out)
        return -ENOENT;
    last_batch = max64(last_batch + 1, clock_wall());
    struct entry *first = NULL;
    db_begin(true);
    array_each (index, nodes) {
        struct node *node = &node_table()->nodes.at[*index];
        struct entry *entry = entry_add(node, text_or(node->reason, node->hold.code), actor);
        first = first ? first : entry;
        entry->batch = last_batch;
        entry->test.dry_run = hub_config()->drain == DRAIN_DRY_RUN;
        text_replace(&entry->note, note);
        text_replace(&entry->program, text_or(hub_config()->test_program, NULL));
        if (is_out(node))
            store_test(entry, node);
        else
            entry->test = (struct retest){.step = STEP_DONE, .result = RETEST_IN_SERVICE};
    }
    timer_hasten(timer, 0);
    if (db_commit_holds(node_table()) == 0)
        return last_batch;
    array_each (index, nodes)
        node_table()->nodes.at[*index].hold.test = 0;
    for (struct entry *next; first; first = next) {
        next = TAILQ_NEXT(first, link);
        entry_free(first);
    }
    return -EIO;
}

static void describe(const struct entry *entry, struct retest_reply *reply)
{
    static const char *const steps[STEP_DONE + 1] = {
        "queued",       "checks",   "checks",      "test program", "checks again", "checks again",
        "checks again", "resuming", "cleaning up", "cleaning up",  "done"};
    const struct retest *test = &entry->test;
    bool over = test->step == STEP_DONE || entry->stalled, failed = test->result == RETEST_FAILED;
    *array_push(&reply->tests) =
        (struct retest_status){xstrdup(entry->node), over ? test->result : RETEST_RUNNING,
                               xstrdup(steps[test->step]), text_copy(text_or(test->detail, NULL))};
    reply->done &= over;
    if (!over || (!failed && test->result != RETEST_UNTESTED))
        return;
    struct finding *finding = findings_add(
        &reply->findings, failed ? CODE_NODE_TEST_FAILED : CODE_NODE_UNTESTED,
        failed ? SEVERITY_FAIL : SEVERITY_WARN, failed ? BLAME_NODE : BLAME_UNKNOWN, "%s %s: %s",
        entry->node, failed ? "failed its test" : "is not resumed", test->detail);
    finding_set_nodes(finding, entry->node);
    if (entry->stalled)
        finding_advise(finding, "The hub will clean up when Slurm answers.");
    else if (failed && !test->dry_run)
        finding_advise(finding, "It stays drained until it passes, or an admin resumes it.");
}

bool retests_poll(int64_t id, bool cancel, struct retest_reply *reply)
{
    struct entry *entry;
    *reply = (struct retest_reply){id, .done = true};
    TAILQ_FOREACH (entry, &entries, link) {
        if (entry->batch != id)
            continue;
        entry->polled_at = clock_steady();
        if (cancel)
            abort_test(entry, "the command was interrupted");
        if (!reply->tests.count)
            text_replace(&reply->program, entry->program);
        describe(entry, reply);
    }
    return reply->tests.count;
}

void retests_open(void)
{
    timer = hub_timer(on_tick);
    timer_set(timer, 0);
}

void retests_close(void)
{
    for (struct entry *next, *entry = TAILQ_FIRST(&entries); entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        entry_free(entry);
    }
    event_free(timer);
}
