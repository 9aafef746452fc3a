/* Keeps a held node out of service if the site's Prolog or Epilog failed on it during the hold.
 *
 * Slurm drains a node for such a failure, unless it is already drained: then it changes nothing.
 * So the hub has the node search slurmd's log before the node is returned or rebooted. */
#pragma once

#include "config/config.h"
#include "hub/policy/cluster.h"

/* The result of searching slurmd's log. */
enum script_result {
    SCRIPTS_PASSED,     /* the log has no failure since the hold began */
    SCRIPTS_FAILED,     /* it has one */
    SCRIPTS_UNREADABLE, /* the node cannot read the log */
    SCRIPTS_NO_ANSWER,  /* the node did not answer */
};

/* What was known of the node when its log was asked for. */
struct script_query {
    int64_t asked_at, hold_began;
    bool busy;
};

/* Notes that jobs run on a held node. Call it with each view of Slurm. */
void job_scripts_observe(struct node *node);

/* Whether the node's log should be searched now. If so, fills in `query` and notes the time. */
bool job_scripts_ask(struct node *node, const struct config *config, int64_t now,
                     struct script_query *query);

/* Records the result of a query. `detail` names the failure, or why the log is unreadable. */
void job_scripts_record(struct node *node, const struct script_query *query,
                        enum script_result result, const char *detail);

/* Whether the node may be returned or rebooted, as far as its Prolog and Epilog are concerned. */
bool job_scripts_passed(const struct node *node, int64_t now);
