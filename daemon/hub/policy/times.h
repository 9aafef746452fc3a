/* The policy's times are on the wall clock, since they are stored and shown. A step of that clock
 * must neither end a hold, a mute or the rate's window early, nor put a fault and an admin's resume
 * in the wrong order. */
#pragma once

#include "hub/policy/cluster.h"

/* Moves every time that is remembered of the node with a clock that has stepped by this much. */
void times_follow(struct node *node, int64_t step);

/* For a node as it was stored. A time ahead of `now` means that the clock was set back meanwhile,
 * by at least that much. */
void times_catch_up(struct node *node, int64_t now);
