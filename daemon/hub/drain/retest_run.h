/* Does the work of each step of policy/retest.h, for one node. retests.c owns the runs. */
#pragma once

#include <sys/queue.h>

#include "hub/policy/retest.h"

/* One node's test. Times are on the steady clock, except for `checked_at`. */
struct retest_run {
    TAILQ_ENTRY(retest_run) link;
    struct retest test;
    char node[MAX_HOST_NAME + 1];
    int64_t batch, id, action; /* `id` and `action` are in the history: the test, and its result */
    char *reason, *actor, *note, *program;
    int64_t polled_at, step_began, retry_at, answered_at, checked_at;
    int rechecks;
    bool stalled;        /* its clean-up waits for slurmctld */
    struct event *timer; /* borrowed; fires when the run can go on */
    struct worker *worker;
    struct node_query *query;
};

/* Begins or continues the current step. Call it only while there is no `worker`. */
void retest_run_step(struct retest_run *run, struct node *node);

/* Drops the current step's work, so that the step begins again. */
void retest_run_cancel_step(struct retest_run *run);

/* Gives up a test that has no result yet. */
void retest_run_abort(struct retest_run *run, const char *why);

/* Stores the result, and gives the node, which may be NULL, back to the policy. */
void retest_run_settle(struct retest_run *run, struct node *node);
