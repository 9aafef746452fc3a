/* The steps of one node's test after a repair, and the verdict on its checks. It reads no clock.
 *
 * A node returns only through every step up to STEP_RELEASE. Any other path that may have changed
 * Slurm goes through STEP_KEEP_OUT, which is repeated until it succeeds. */
#pragma once

#include "hub/policy/cluster.h"
#include "proto/retest.h"

/* The steps, in the order of a test that passes; that skips STEP_KEEP_OUT. */
enum retest_step {
    STEP_QUEUED,
    STEP_INSPECT,  /* is the node idle, and can other jobs be kept off it? */
    STEP_CHECK,    /* its checks */
    STEP_RUN,      /* the test program */
    STEP_SCRIPTS,  /* did that job's Prolog and Epilog pass? */
    STEP_RECHECK,  /* its checks again, for what the program brought out */
    STEP_CONFIRM,  /* waits to hear that the command still runs */
    STEP_RELEASE,  /* resumes it */
    STEP_KEEP_OUT, /* drains it, and removes the test's job and reservation */
    STEP_SETTLE,   /* waits for a view of Slurm that shows the end, before the policy sees it */
    STEP_DONE,
};

/* One node's test. Start it as {0}, with `dry_run` set. */
struct retest {
    bool dry_run;
    enum retest_step step;
    enum retest_result result; /* RETEST_RUNNING until it is known */
    char detail[512];          /* why it did not pass */
};

/* Ends the present step with its result. `detail` says why it did not pass. */
void retest_advance(struct retest *test, enum retest_result result, const char *detail);

/* Gives up a test that has no result yet. Returns whether the present step is to be cancelled. */
bool retest_abort(struct retest *test, const char *why);

/* The finding for which the node fails its checks, or NULL. A dry run cannot clear the kernel log's
 * faults, so it passes over them. */
const struct finding *retest_failed_check(const struct retest *test, const struct node *node,
                                          int64_t now);

/* The code of the reason that a node gets when it is kept out, or NULL if its reason stays. */
const char *retest_new_code(const struct retest *test, const struct hold *hold);
