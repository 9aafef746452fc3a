/* Opens the trackers' pages, and adds them to the rank table.
 *
 * A process names its page by the number of its descriptor. The daemon opens that only once it has
 * seen that it is a memfd. So no file of a user's is ever opened, and no read can block.
 */
#pragma once

#include "node/steps/step_table.h"

/* Writes or removes the file from which the plugin learns whether the site has the tracker on. */
void pages_publish_switch(void);

/* Adds the page at `fd`, if it is one and the process is in a step here. True if so. */
bool pages_add(int pid, int fd);

/* Searches the step's processes for pages whose announcement was lost, or preceded this daemon. */
void pages_search(struct live_step *step);
