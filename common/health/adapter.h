/* Network adapters: reading the files that their firmware answers, and the grace of a new link. */
#pragma once

#include "health/check.h"

/* Reads the first line of a file under the pass's root, in a child. A port's state, rate and
 * counters are firmware commands, and one that hangs blocks its reader for a minute or more.
 *
 * The daemon waits ADAPTER_PATIENCE in all for one pass, and after that gets each file's previous
 * content, or -EAGAIN. A read that has taken `probe_timeout` gives -ETIME. */
PRINTF(4) int adapter_read(struct check_pass *pass, char *line, size_t size, const char *path, ...);

/* Identifies a sysfs folder, which is made anew each time its driver loads. 0 if it is absent. */
int64_t adapter_instance(struct check_pass *pass, const char *folder);

/* Records a link's state. True if it has not been up since boot, or since its driver loaded, and
 * `link_grace` has not run out. A single look goes by the machine's uptime. */
bool adapter_link_is_training(struct check_pass *pass, const char *name, int64_t instance, bool up);
