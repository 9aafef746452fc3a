/* Keeps the tests of all batches, and decides which of them run.
 *
 * A test is stored before it begins: its entry in the history has the node's reason, and the node's
 * hold has that entry's id. The policy leaves such a node alone. A hold that names no running test
 * was left by an earlier run of the hub, and its node is kept out.
 */
#include "hub/drain/retests.h"

#include "base/clock.h"
#include "hub/cluster/node_table.h"
#include "hub/core/service.h"
#include "hub/db/actions.h"
#include "hub/db/db.h"
#include "hub/db/nodes.h"
#include "hub/drain/retest_run.h"

#define TICK (SECOND / 10)
#define IDLE_TICK SECOND
#define MAX_AT_ONCE 32
#define LEASE (30 * SECOND)       /* a test is given up if its command does not ask for this long */
#define SHORT_LEASE (3 * SECOND)  /* the same, once another command asks for the node */
#define KEEP_RESULT (10 * MINUTE) /* after the command last asked */

static TAILQ_HEAD(, retest_run) runs = TAILQ_HEAD_INITIALIZER(runs);
static struct event *timer;

static struct retest_run *run_add(const struct node *node, const char *reason, const char *actor)
{
    struct retest_run *run = xcalloc(1, sizeof *run);
    *run = (struct retest_run){.reason = xstrdup(text_or(reason, "no reason given")),
                               .actor = xstrdup(actor),
                               .polled_at = clock_steady(),
                               .timer = timer};
    text_set(run->node, node->name);
    TAILQ_INSERT_TAIL(&runs, run, link);
    return run;
}

static void run_free(struct retest_run *run)
{
    retest_run_cancel_step(run);
    TAILQ_REMOVE(&runs, run, link);
    free(run->reason);
    free(run->actor);
    free(run->note);
    free(run->program);
    free(run);
}

static struct retest_run *running_test(const struct node *node)
{
    struct retest_run *run;
    TAILQ_FOREACH (run, &runs, link)
        if (run->id == node->hold.test && run->test.step != STEP_DONE)
            return run;
    return NULL;
}

static bool recover(const struct action_record *action, void *context)
{
    const struct node *node = context;
    struct retest_run *run =
        run_add(node, action->id == node->hold.test ? action->reason : node->reason, "rollcall");
    run->id = node->hold.test;
    run->test.dry_run = action->dry_run;
    retest_run_abort(run, "the hub stopped during the test");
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

static bool is_under_way(const struct retest_run *run)
{
    return run->worker || (run->test.step > STEP_QUEUED && run->test.step < STEP_KEEP_OUT);
}

static void on_tick(void)
{
    int64_t now = clock_steady();
    int under_way = 0;
    struct retest_run *run;
    recover_all();
    TAILQ_FOREACH (run, &runs, link)
        under_way += is_under_way(run);
    timer_hasten(timer, IDLE_TICK);
    for (struct retest_run *next = TAILQ_FIRST(&runs); (run = next);) {
        next = TAILQ_NEXT(run, link);
        if (run->test.step == STEP_DONE) {
            if (now - run->polled_at > KEEP_RESULT)
                run_free(run);
            continue;
        }
        timer_hasten(timer, TICK);
        struct node *node = cluster_find(node_table(), run->node);
        under_way -= is_under_way(run);
        if (!node || now - run->polled_at > LEASE)
            retest_run_abort(run, node ? "the command was killed, or lost the hub"
                                       : "Slurm no longer has the node");
        bool has_room =
            under_way < MAX_AT_ONCE || is_under_way(run) || run->test.step == STEP_SETTLE;
        if (!node && !run->worker)
            retest_run_settle(run, NULL);
        else if (!run->worker && has_room && now >= run->retry_at)
            retest_run_step(run, node);
        under_way += is_under_way(run);
    }
}

enum retest_conflict retests_conflict(const struct node *node, int64_t arrived)
{
    struct retest_run *run = node->hold.test ? running_test(node) : NULL;
    if (run && run->test.result == RETEST_RUNNING && run->polled_at > arrived + SECOND)
        return CONFLICT_RUNNING;
    if (run && clock_steady() - max64(run->polled_at, arrived) > SHORT_LEASE)
        retest_run_abort(run, "the command was killed, and run again");
    return node->hold.test ? CONFLICT_WAIT : CONFLICT_NONE;
}

static bool is_out(const struct node *node)
{
    return node->drained || node->down || node_would_drain(node);
}

static void store_test(struct retest_run *run, struct node *node)
{
    auto_findings struct findings faults = {0};
    array_each (finding, &node->findings)
        if (finding_is_fault(finding))
            finding_set_nodes(findings_copy(&faults, finding), node->name);
    run->id = node->hold.test = db_action_add(
        &(struct action_record){"test", node->name, node->hold.code, run->reason, run->actor,
                                &faults, run->test.dry_run, .pending = true, .quiet = true});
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
    struct retest_run *first = NULL;
    db_begin(true);
    array_each (index, nodes) {
        struct node *node = &node_table()->nodes.at[*index];
        struct retest_run *run = run_add(node, text_or(node->reason, node->hold.code), actor);
        first = first ? first : run;
        run->batch = last_batch;
        run->test.dry_run = hub_config()->drain == DRAIN_DRY_RUN;
        text_replace(&run->note, note);
        text_replace(&run->program, text_or(hub_config()->test_program, NULL));
        if (is_out(node))
            store_test(run, node);
        else
            run->test = (struct retest){.step = STEP_DONE, .result = RETEST_IN_SERVICE};
    }
    timer_hasten(timer, 0);
    if (db_commit_holds(node_table()) == 0)
        return last_batch;
    array_each (index, nodes)
        node_table()->nodes.at[*index].hold.test = 0;
    for (struct retest_run *next; first; first = next) {
        next = TAILQ_NEXT(first, link);
        run_free(first);
    }
    return -EIO;
}

static void describe(const struct retest_run *run, struct retest_reply *reply)
{
    static const char *const steps[STEP_DONE + 1] = {
        "queued",       "checks",   "checks",      "test program", "checks again", "checks again",
        "checks again", "resuming", "cleaning up", "cleaning up",  "done"};
    const struct retest *test = &run->test;
    bool over = test->step == STEP_DONE || run->stalled, failed = test->result == RETEST_FAILED;
    *array_push(&reply->tests) =
        (struct retest_status){xstrdup(run->node), over ? test->result : RETEST_RUNNING,
                               xstrdup(steps[test->step]), text_copy(text_or(test->detail, NULL))};
    reply->done &= over;
    if (!over || (!failed && test->result != RETEST_UNTESTED))
        return;
    struct finding *finding = findings_add(
        &reply->findings, failed ? CODE_NODE_TEST_FAILED : CODE_NODE_UNTESTED,
        failed ? SEVERITY_FAIL : SEVERITY_WARN, failed ? BLAME_NODE : BLAME_UNKNOWN, "%s %s: %s",
        run->node, failed ? "failed its test" : "is not resumed", test->detail);
    finding_set_nodes(finding, run->node);
    if (run->stalled)
        finding_advise(finding, "The hub will clean up when Slurm answers.");
    else if (failed && !test->dry_run)
        finding_advise(finding, "It stays drained until it passes, or an admin resumes it.");
}

bool retests_poll(int64_t id, bool cancel, struct retest_reply *reply)
{
    struct retest_run *run;
    *reply = (struct retest_reply){id, .done = true};
    TAILQ_FOREACH (run, &runs, link) {
        if (run->batch != id)
            continue;
        run->polled_at = clock_steady();
        if (cancel)
            retest_run_abort(run, "the command was interrupted");
        if (!reply->tests.count)
            text_replace(&reply->program, run->program);
        describe(run, reply);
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
    for (struct retest_run *next, *run = TAILQ_FIRST(&runs); run; run = next) {
        next = TAILQ_NEXT(run, link);
        run_free(run);
    }
    event_free(timer);
}
