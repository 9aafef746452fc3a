/* Accepts connections at once, and passes them to the server a few at a time.
 *
 * A restart makes thousands of nodes connect in one instant. They would overflow the kernel's
 * backlog, which costs each a second, and a user's request would wait behind them all. So its first
 * bytes put each connection in one of three queues that take turns: for users, for the nodes'
 * links, and for the rest. A queued connection costs a descriptor and no buffer.
 */
#pragma once

#include <sys/socket.h>

#include "base/base.h"

/* Takes ownership of a connection. `encrypted` if it starts with a TLS handshake. */
typedef void accept_callback(int fd, bool encrypted, const struct sockaddr *address,
                             socklen_t length);

/* Listens on the port. Calls `accepted` for each HTTP connection of a batch, and then `serve`.
 * Links go to link_server.h. */
int accept_queue_open(uint16_t port, accept_callback *accepted, void (*serve)(void));

/* How long the first of the nodes' links has been queued. */
int64_t accept_queue_delay(void);

/* Stops listening, and closes the queued connections. */
void accept_queue_close(void);
