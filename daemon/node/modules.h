/* Opens rollcalld's modules in order, connects the few calls that go upwards, and passes each of
 * the hub's commands to the module that handles it.
 *
 * Each folder uses only those before it:
 *   context      the event loop, the config, and this node's name and topology
 *   hub_client   events to the hub through a spool, and commands from it
 *   health       the checks and the kernel's log
 *   steps        the step table; launches, task exits, and messages to users
 *   placement    where each step's ranks run
 *   ranks        tracker pages, stalls, snapshots and stacks
 *   sockets      input from slurmstepd and from users' processes
 */
#pragma once

#include <stdbool.h>

/* Call it after context_open(). False, with the cause logged, if the daemon cannot run. */
bool modules_open(void);

/* Spools the step reports that have changed, and closes all modules. */
void modules_close(void);
