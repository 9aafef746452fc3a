/* Has each node that fails tell its jobs: see job/node_failure.h. */
#pragma once

#include "hub/policy/blame.h"

/* Sends the commands that are due. Call it after each round of the policy. */
void failure_notices_send(const struct blames *blames, int64_t now);
