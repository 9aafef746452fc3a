/* Bounds the open connections, so that nobody can starve the hub with many or slow ones.
 *
 * A connection is idle while it carries no admitted request. When there are many, only links and
 * long polls keep theirs alive. When there are too many, the longest idle is shut down to admit a
 * new one.
 */
#pragma once

#include "base/base.h"

#define IDLE_SECONDS 5 /* the timeout; a request that waits for its answer has none */

/* Sets the most connections that the descriptor limit allows. */
void connections_set_limit(int64_t limit);

/* Sets the number of nodes, to which the other limits are scaled. */
void connections_set_clients(int64_t count);

/* How many more can open before each new one evicts an idle one. */
int64_t connections_room(void);

/* Whether there are so many that replies should close their connection. */
bool connections_are_many(void);

/* Whether any connection has not begun its first request, as during a TLS handshake. */
bool connections_any_new(void);

/* Adds a connection, which starts idle. */
struct connection *connection_open(int fd);

/* Notes that it has begun a request. */
void connection_note_request(struct connection *connection);

/* Sets whether it is idle. */
void connection_set_idle(struct connection *connection, bool idle);

/* Removes and frees it. */
void connection_close(struct connection *connection);

/* The time since a TCP socket last received data. */
int64_t socket_age(int fd);
