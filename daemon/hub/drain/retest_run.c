#include "hub/drain/retest_run.h"

#include "base/clock.h"
#include "hub/cluster/node_query.h"
#include "hub/cluster/node_session.h"
#include "hub/cluster/node_table.h"
#include "hub/core/service.h"
#include "hub/db/actions.h"
#include "hub/db/db.h"
#include "hub/db/nodes.h"
#include "hub/drain/controller.h"
#include "hub/slurm/helper.h"
#include "hub/slurm/view.h"

#define MAX_RECHECKS 10
#define RETRY_AFTER (5 * SECOND)

void retest_run_cancel_step(struct retest_run *run)
{
    worker_cancel(run->worker);
    node_query_free(run->query);
    run->worker = NULL;
    run->query = NULL;
    run->answered_at = 0;
    run->step_began = clock_steady();
    timer_hasten(run->timer, 0);
}

static void advance(struct retest_run *run, enum retest_result result, const char *detail)
{
    enum retest_step step = run->test.step;
    retest_advance(&run->test, result, detail);
    run->stalled = run->test.step == step;
    run->retry_at = run->stalled ? clock_steady() + RETRY_AFTER : 0;
    if (run->stalled)
        log_info("cannot clean up after the test of %s yet: %s", run->node, detail);
    retest_run_cancel_step(run);
}

void retest_run_abort(struct retest_run *run, const char *why)
{
    if (retest_abort(&run->test, why))
        retest_run_cancel_step(run);
}

/* The action that ends the test: a resume, or a new reason. NULL if there is none. */
static struct action *final_action(const struct retest_run *run, const struct node *node,
                                   struct plan *plan)
{
    if (run->test.step == STEP_RELEASE) {
        auto_free char *summary =
            text_format("%s%spassed its checks and %s (%s)", text_or(run->note, ""),
                        text_or(run->note, NULL) ? "; " : "",
                        run->program ? "the test program" : "the launch of a job", run->actor);
        return plan_add(plan, VERB_RESUME, HOLD_ADMIN, "", summary);
    }
    const char *code = run->test.step == STEP_KEEP_OUT && text_after(run->reason, REASON_PREFIX)
                           ? retest_new_code(&run->test, &node->hold)
                           : NULL;
    return code ? plan_add(plan, VERB_RELABEL, HOLD_ADMIN, code, run->test.detail) : NULL;
}

static void record_final_action(struct retest_run *run, bool done, const char *error)
{
    CLEANUP(plan_free) struct plan plan = {0};
    struct node *node = cluster_find(node_table(), run->node);
    const struct action *action = node ? final_action(run, node, &plan) : NULL;
    db_begin(true);
    db_action_set_outcome(run->action, done ? "done" : "failed", done ? NULL : error);
    /* A resume dates from the last check, so that a fault since then drains the node again. */
    if (action && done)
        policy_record(node, action, false,
                      action->verb == VERB_RESUME ? run->checked_at : policy_time());
    db_commit_holds(node_table());
    run->action = 0;
}

static void on_outcome(void *context, const struct work_done *done)
{
    struct retest_run *run = context;
    struct retest_outcome outcome = {0};
    run->worker = NULL;
    if (codec_parse(&retest_outcome_schema, &outcome, &done->output, NULL) < 0 ||
        !work_succeeded(done)) {
        free(outcome.detail);
        outcome = (struct retest_outcome){
            RETEST_UNTESTED,
            text_format("asking Slurm failed: %s",
                        text_or(done->failure, text_or(done->errors, "no reply")))};
    }
    bool passed = outcome.result == RETEST_PASSED;
    if (run->action && (passed || run->test.step == STEP_RELEASE))
        record_final_action(run, passed, outcome.detail);
    advance(run, outcome.result, text_or(outcome.detail, ""));
    codec_free(&retest_outcome_schema, &outcome);
}

static void send_order(struct retest_run *run, const struct node *node,
                       enum retest_operation operation)
{
    CLEANUP(plan_free) struct plan plan = {0};
    const struct config *config = hub_config();
    const struct action *action = final_action(run, node, &plan);
    if (action && !run->action) {
        db_begin(true);
        int64_t id = db_action_add(&(struct action_record){
            verb_names[action->verb], node->name, action->code, action->reason, run->actor,
            .pending = true, .quiet = action->verb == VERB_RELABEL});
        run->action = db_commit() < 0 ? 0 : id;
    }
    /* Keeping the node out was stored with the test, so it does not wait for the store. */
    if (operation == OPERATION_RELEASE && !run->action) {
        advance(run, RETEST_UNTESTED, "it passed, but the hub cannot store the resume");
        return;
    }
    struct retest_order order = {operation,
                                 run->node,
                                 run->reason,
                                 action && operation == OPERATION_KEEP_OUT ? action->reason : NULL,
                                 run->program,
                                 config->test_user,
                                 config->test_options,
                                 config->test_timeout};
    run->worker = slurm_send_retest_order(&order, on_outcome, run);
}

static void on_answer(void *context)
{
    struct retest_run *run = context;
    run->answered_at = clock_steady();
    timer_hasten(run->timer, 0);
}

/* Sends the command, once. Returns the answer; or NULL while it waits, or if the step has ended. */
static const struct node_answer *ask_node(struct retest_run *run, const struct node *node,
                                          const struct node_command *command)
{
    if (!run->query)
        run->query = node_query_begin(&(struct names){(char *[]){run->node}, 1}, command,
                                      RETEST_CHECK_TIMEOUT, on_answer, run);
    if (run->answered_at ? !run->query->answers.count : node->silent)
        advance(run, RETEST_UNTESTED, "its rollcalld does not answer");
    return run->answered_at ? run->query->answers.at : NULL;
}

static void run_checks(struct retest_run *run, struct node *node)
{
    /* The kernel log's faults are from before the repair. The history has them. */
    if (!run->query && run->test.step == STEP_CHECK && !run->test.dry_run)
        array_each (finding, &node->findings)
            if (finding_is_logged_fault(finding))
                node_send_command(node,
                                  &(struct node_command){COMMAND_CLEAR, .code = finding->code});
    const struct node_answer *answer =
        ask_node(run, node, &(struct node_command){COMMAND_CHECK, .fresh = true});
    if (!answer)
        return;
    if (!text_equal(answer->health_seq, session_of(node)->health_seq)) {
        /* The results are on their way, or later ones have replaced them. */
        if (clock_steady() - run->answered_at < RETRY_AFTER)
            return;
        if (++run->rechecks > MAX_RECHECKS)
            advance(run, RETEST_UNTESTED, "the results of its checks have not arrived");
        else
            retest_run_cancel_step(run);
        return;
    }
    run->checked_at = policy_time();
    const struct finding *failed = retest_failed_check(&run->test, node, run->checked_at);
    auto_free char *detail =
        failed
            ? text_format("a check fails%s: %s [%s]",
                          run->test.step == STEP_RECHECK ? " after the test program" : "",
                          finding_evidence(failed, "uid") ? "see rollcall node" : failed->summary,
                          failed->code)
            : NULL;
    advance(run, failed ? RETEST_FAILED : RETEST_PASSED, detail);
}

/* Slurm does not report a failed Prolog or Epilog on a node that is drained already. */
static void check_job_scripts(struct retest_run *run, const struct node *node)
{
    if (!node->has_job_scripts) {
        advance(run, RETEST_PASSED, NULL);
        return;
    }
    struct node_command command = {
        COMMAND_SCRIPT_LOG,
        .script_log = {.log = slurm_view()->settings.slurmd_log,
                       .name = run->node,
                       .host = (char *)slurm_view_host_of(slurm_view(), node->name),
                       .within = policy_time() - run->checked_at}};
    const struct node_answer *answer = ask_node(run, node, &command);
    if (answer)
        advance(run, answer->failure ? RETEST_FAILED : RETEST_PASSED, answer->failure);
}

void retest_run_settle(struct retest_run *run, struct node *node)
{
    const struct retest *test = &run->test;
    bool failed = test->result == RETEST_FAILED, passed = test->result == RETEST_PASSED;
    db_begin(true);
    db_action_set_outcome(run->id,
                          passed   ? "done"
                          : failed ? "failed"
                                   : "skipped",
                          passed ? NULL : test->detail);
    if (node) {
        node->hold.test = 0;
        node->hold_changed = true;
    }
    db_commit_holds(node_table());
    log_info("test %s: %s", run->node, passed ? "passed" : test->detail);
    advance(run, RETEST_PASSED, NULL);
}

void retest_run_step(struct retest_run *run, struct node *node)
{
    switch (run->test.step) {
    case STEP_QUEUED:
        if (node->silent || !node->has_reported)
            advance(run, RETEST_UNTESTED, "its rollcalld does not report; start that first");
        else
            advance(run, RETEST_PASSED, NULL);
        break;
    case STEP_INSPECT:
        if (run->test.dry_run)
            advance(run, RETEST_PASSED, NULL);
        else
            send_order(run, node, OPERATION_INSPECT);
        break;
    case STEP_CHECK:
    case STEP_RECHECK:
        run_checks(run, node);
        break;
    case STEP_RUN:
        send_order(run, node, OPERATION_RUN);
        break;
    case STEP_SCRIPTS:
        check_job_scripts(run, node);
        break;
    case STEP_CONFIRM:
        if (run->polled_at > run->step_began)
            advance(run, RETEST_PASSED, NULL);
        break;
    case STEP_RELEASE:
        send_order(run, node, OPERATION_RELEASE);
        break;
    case STEP_KEEP_OUT:
        send_order(run, node, OPERATION_KEEP_OUT);
        break;
    case STEP_SETTLE:
        run->stalled = slurm_error();
        if (drain_has_view_after(run->step_began))
            retest_run_settle(run, node);
        break;
    case STEP_DONE:
        break;
    }
}
