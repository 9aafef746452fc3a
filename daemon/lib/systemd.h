/* Reports the daemon's state to systemd, as in sd_notify(3). Without systemd it does nothing.
 *
 * It is one datagram, and libsystemd would load several libraries on every node for it.
 */
#pragma once

#include <event2/event.h>

/* Call it before starting any child: it takes systemd's variables out of the environment. The
 * watchdog is reset from this loop, so it expires if the loop is stuck. */
void systemd_open(struct event_base *base);

/* Reports that a start or a reload is done. systemctl shows `status`, which may be "". */
void systemd_ready(const char *status);

/* Reports that a reload has begun. */
void systemd_reloading(void);

/* Reports that the daemon is stopping. */
void systemd_close(void);
