/* A process's sockets, and the lines of /proc/net/tcp and the tables like it. */
#pragma once

#include "base/ranges.h"

/* One line. The addresses are in hex, and point into it. */
struct socket_line {
    const char *local, *remote;
    uint16_t local_port, remote_port;
    unsigned state;  /* such as TCP_LISTEN */
    uint64_t unsent; /* bytes in its send queue */
    uint32_t inode;
};

/* Splits the line in place. False for the heading, and for a socket that no process holds. */
bool socket_line_parse(struct socket_line *out, char *line);

/* Adds the inodes of the sockets that a process has open. `proc` is a descriptor of /proc. */
void socket_inodes_read(int proc, int pid, struct ranges *inodes);
