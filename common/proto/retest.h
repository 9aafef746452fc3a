/* The messages of `rollcall resume --test`: between the command and the hub (POST /v1/test), and
 * between the hub and `rollcall-slurm test`. */
#pragma once

#include "proto/codec.h"

/* How long the node's checks may take, and the test's job to start and to leave the node. */
#define RETEST_CHECK_TIMEOUT (5 * MINUTE)
#define RETEST_START_TIMEOUT (3 * MINUTE)
#define RETEST_END_TIMEOUT (5 * MINUTE)

/* The result of one node's test, or of one step of it. */
enum retest_result {
    RETEST_RUNNING,
    RETEST_PASSED,
    RETEST_FAILED,
    RETEST_UNTESTED,   /* it could not be found out */
    RETEST_IN_SERVICE, /* the node was not drained, so there was nothing to resume */
};

/* Starts tests of `nodes`, or asks about those of `id`. */
struct retest_request {
    char *nodes, *reason;
    int64_t id;
    bool cancel;
};

/* The state of one node's test. */
struct retest_status {
    char *node;
    enum retest_result result;
    char *step, *detail;
};

/* The hub's reply. */
struct retest_reply {
    int64_t id;
    bool done;
    char *program; /* NULL if the site has none */
    struct {
        struct retest_status *at;
        size_t count;
    } tests;
    struct findings findings;
};

/* What rollcall-slurm is to do with one node. */
struct retest_order {
    enum retest_operation {
        OPERATION_INSPECT,  /* changes nothing: can the node be tested? */
        OPERATION_RUN,      /* runs the program, and leaves the node drained */
        OPERATION_KEEP_OUT, /* drains the node, and removes the test's job and reservation */
        OPERATION_RELEASE,  /* returns the node to service */
    } operation;
    char *node;
    char *reason;     /* Slurm's when the test began; a later one is left alone */
    char *new_reason; /* OPERATION_KEEP_OUT: replaces `reason`; may be NULL */
    char *program, *user, *options;
    int64_t timeout;
};

/* How long rollcall-slurm may take over the order. */
static inline int64_t retest_order_deadline(const struct retest_order *order)
{
    return order->operation == OPERATION_RUN
               ? RETEST_START_TIMEOUT + order->timeout + RETEST_END_TIMEOUT + 2 * MINUTE
               : 2 * SLURM_DEADLINE;
}

/* rollcall-slurm's answer. */
struct retest_outcome {
    enum retest_result result;
    char *detail;
};

/* The tables of the structs above. */
extern const struct schema retest_request_schema, retest_reply_schema, retest_order_schema,
    retest_outcome_schema;
