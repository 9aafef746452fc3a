/* Works out what the ranks of a queuing library wait for, from the calls that they have made.
 *
 * An NCCL call returns at once, and the GPU runs a communicator's calls later, group by group. So
 * no rank is seen inside a call. A rank waits if one of its calls runs on its GPU, or cannot have
 * ended given the calls of the other members.
 */
#pragma once

#include "proto/snapshot.h"

/* Gives each rank of a finished world the `comms`, `ops` and flags that it would have if its calls
 * blocked, so that waits.h applies. It leaves the world of a blocking library as it is. */
void replay_queues(struct world *world);
