/* Tells from a blocked process's wait channel whether it waits for the node's own devices. */
#pragma once

#include "base/hostlist.h"
#include "health/check.h"

/* A cache of lookups in /proc/kallsyms, which is slow to read. Start it as {0}. */
struct wait_channels {
    struct names in_driver, elsewhere;
};

/* True for a function of a device driver, the block layer or a local filesystem's journal. Any
 * other wait, such as for a lock or for writeback, can be caused by a file server or a user. */
bool wait_channel_is_local(struct wait_channels *cache, const struct check_pass *pass,
                           const char *function);

/* Frees the cache. */
void wait_channels_free(struct wait_channels *cache);
