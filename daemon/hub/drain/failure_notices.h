/* Has each node that fails tell its jobs: see job/node_failure.h. */
#pragma once

#include "base/clock.h"
#include "hub/policy/blame.h"

/* How long a node is given to report the jobs that a fault hit. */
#define NOTICE_ANSWER_TIME (3 * SECOND / 2)

/* How much later a job is told through a node that has not failed itself. */
#define INDIRECT_DELAY (2 * SECOND)

/* Sends the commands that are due. Call it after each round of the policy. */
void failure_notices_send(const struct blames *blames, int64_t now);

/* Whether nodes may still be about to report the jobs that a new fault hit. */
bool failure_notices_await_answers(void);
