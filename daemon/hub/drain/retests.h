/* Carries out the tests of `rollcall resume --test`. The tests of one request form a batch. */
#pragma once

#include "hub/policy/cluster.h"
#include "proto/retest.h"

/* Starts the timer, which also cleans up after tests that an earlier run of the hub left. */
void retests_open(void);

/* Stops all tests. The next run of the hub cleans up after them. */
void retests_close(void);

/* Whether an earlier test of a node is in the way of a request that arrived at `arrived`. */
enum retest_conflict { CONFLICT_NONE, CONFLICT_WAIT, CONFLICT_RUNNING };

/* Checks for such a test, and gives it up if its command has stopped asking. */
enum retest_conflict retests_conflict(const struct node *node, int64_t arrived);

/* Stores and starts a test of each node that is out of service. Returns the batch's id; -ENOENT if
 * no node is out; or -EIO. */
int64_t retests_begin(const struct indexes *nodes, const char *actor, const char *note);

/* Fills in the reply, and keeps the batch running or cancels it. False if there is no such batch.
 */
bool retests_poll(int64_t id, bool cancel, struct retest_reply *reply);
