/* Polls Slurm, runs the policy, and carries out its actions. */
#pragma once

#include "hub/http/request.h"
#include "hub/policy/policy.h"

/* Starts the rounds. `more_findings` adds those of higher layers to drain_findings(). */
void drain_open(void (*more_findings)(struct findings *out));

/* Stops them. */
void drain_close(void);

/* Runs the next round within `delay`. */
void drain_schedule(int64_t delay);

/* True for the first seconds of an action's way to Slurm. Long reads pause meanwhile. */
bool drain_has_priority(void);

/* The latest round's plan. */
const struct plan *drain_plan(void);

/* Makes the request wait for a poll of Slurm that began after it arrived. False once there is one,
 * or it has waited enough. On a large cluster only actions wait: a question gets the latest poll.
 */
bool drain_refresh(struct request *request);

/* Whether the hub has a view of Slurm from after this time on the steady clock. If not, it asks for
 * one. */
bool drain_has_view_after(int64_t time);

/* Stores the action and queues it for Slurm. Returns its id in the history, or a negative errno. */
int64_t drain_submit(const struct action *action, const char *actor);

/* Adds what is wrong with the cluster as a whole, and with the hub. */
void drain_findings(struct findings *out);

/* Makes the next regular poll read Slurm's nodes, since a dynamic one may have registered. */
void drain_notice_unknown_node(void);
