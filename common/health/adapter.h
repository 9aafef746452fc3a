/* Network adapters: reads of the files that their firmware serves, and a new link's grace period.
 */
#pragma once

#include "health/check.h"
#include "procfs/ports.h"

/* Reads the first line of a file under the pass's root, in a probe. A port's state, rate and
 * counters are firmware commands, and one that hangs blocks its reader for a minute or more.
 *
 * The daemon waits half a second in all for one pass, and after that gets each file's previous
 * content, or -EAGAIN. A read that has taken `probe_timeout` gives -ETIME. */
PRINTF(4) int adapter_read(struct check_pass *pass, char *line, size_t size, const char *path, ...);

/* ports_read, through adapter_read. */
int adapter_read_ports(struct check_pass *pass, struct ports *ports);

/* Identifies a sysfs folder, which is created anew each time its driver loads. 0 if it is absent.
 */
int64_t adapter_instance(struct check_pass *pass, const char *folder);

/* Records a link's state. True if it has not been up since boot, or since its driver loaded, and
 * `link_grace` has not run out. A one-shot run uses the machine's uptime. */
bool adapter_link_is_training(struct check_pass *pass, const char *name, int64_t instance, bool up);

/* Whether adapter_link_is_training has seen this link up since boot. */
bool adapter_link_was_up(struct check_pass *pass, const char *name);
