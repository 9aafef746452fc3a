/* The socket that any user may write to. It takes datagrams, so a user can hold no connection, and
 * the kernel identifies each sender. A sender can report only on their own job on this node. */
#pragma once

/* Binds the socket. Logs its own failure. */
int user_socket_open(void);

/* Closes the socket. */
void user_socket_close(void);

/* Handles waiting datagrams for a few milliseconds at most. The event loop calls it. */
void user_socket_read(void);
