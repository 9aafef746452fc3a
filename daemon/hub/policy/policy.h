/* The draining policy. It reads no clock and touches nothing but the cluster that it is given.
 *
 * Each round, with a fresh view of Slurm in the cluster:
 *   policy_observe   updates the holds from what others did in Slurm
 *   policy_decide    says what to do
 *   policy_record    notes, for each node of an action, that it was done
 */
#pragma once

#include "hub/policy/blame.h"
#include "proto/verb.h"

/* A new fault waits this long for its neighbours, so that a module's or the site's is seen whole.
 */
#define GATHER_TIME (1 * SECOND)
#define GATHER_FATAL (SECOND / 4) /* for a line in the kernel's log, which waits for no sample */
#define RATE_WINDOW (10 * MINUTE)
#define RELAPSE_WINDOW (7 * DAY)

/* One change to some nodes. */
struct action {
    enum verb verb;
    enum hold_kind kind;
    bool provisional; /* it makes, changes or ends a provisional hold, and is not announced */
    struct indexes nodes;
    char code[CODE_SIZE];
    char *reason; /* for Slurm when draining, and for the history always */
    struct findings evidence;

    /* Set while it waits for Slurm, in place of `nodes`, which a new view invalidates. */
    char *hostlist;
    int64_t id; /* in the history */
};

/* The output of one round. */
struct plan {
    struct {
        struct action *at;
        size_t count;
    } actions;
    struct blames blames;
    struct findings findings; /* the policy's own: limits reached, nodes that wait for a person */
    int64_t confirm_since;    /* a drain waits for nodes to confirm their health after this; or 0 */
};

/* Appends what it noticed to the plan's actions, for the history. Start the plan as {0}. */
void policy_observe(struct cluster *cluster, const struct config *config, int64_t now,
                    struct plan *noticed);

/* Fills in the plan, which starts as {0}. It changes nothing in the cluster. */
void policy_decide(const struct cluster *cluster, const struct config *config, int64_t now,
                   struct plan *plan);

/* Updates a node's hold for an action that was done, or was decided in a dry run. */
void policy_record(struct node *node, const struct action *action, bool dry_run, int64_t now);

/* Marks a hold that may end in Slurm, or have ended, without an admin's resume. */
void policy_mark_unconfirmed(struct node *node);

/* Appends an action. A drain's reason is "rollcall: CODE: summary"; any other is the summary. */
struct action *plan_add(struct plan *plan, enum verb verb, enum hold_kind kind, const char *code,
                        const char *summary);

/* Frees the plan and leaves it empty. */
void plan_free(struct plan *plan);

/* How long the node must pass before it returns; -1 if it waits for a person. */
int64_t hold_time(const struct hold *hold, const struct config *config);
