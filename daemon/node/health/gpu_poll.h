/* Gets the GPUs' readings on the event loop. A node with no GPU never starts its timer. */
#pragma once

#include "gpu/reader.h"

/* `on_change` is called when a reading has come, or the driver has been found to hang. Returns
 * where the latest facts are kept until gpu_poll_close. */
const struct gpu_facts *gpu_poll_open(void (*on_change)(void));

/* Asks for a reading if one is due, and returns whether it has. Fills in `root` and `interval`. */
bool gpu_poll_request(struct gpu_demand demand);

/* Ends the helper, without waiting for it. */
void gpu_poll_close(void);
