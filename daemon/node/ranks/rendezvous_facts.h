/* Reads what a process that waits in PyTorch's rendezvous expects, and who could still come. */
#pragma once

#include "node/steps/step_table.h"

/* Sets `expected`, `remote_hosts` and `has_launcher` for the step's process `pid`, and clears
 * `serves_store` unless it listens on a port. Reading can block, so call it in a child. */
void rendezvous_facts_read(const struct live_step *step, int pid, struct peer_wait *wait);
