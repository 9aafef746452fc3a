/* Tells systemd how the daemon is, as sd_notify(3) lays out. Without systemd each call does
 * nothing.
 *
 * It is one datagram, and libsystemd would load several libraries on every node for it.
 */
#pragma once

#include <event2/event.h>

/* Call it before starting any child: it takes systemd's variables out of the environment. The
 * watchdog is fed from this loop, so a loop that is stuck starves it. */
void systemd_open(struct event_base *base);

/* After the start, and after each reload. `trouble` is shown by systemctl status, and may be "". */
void systemd_ready(const char *trouble);
void systemd_reloading(void);

/* Says that the daemon is stopping. */
void systemd_close(void);
