/* Whether the network could be what holds a rank's send.
 *
 * A standard-mode send may return before its receive is posted. One that is blocked may therefore
 * only be delayed, and counts towards a deadlock only where the node can see that it is not.
 */
#pragma once

#include "proto/snapshot.h"

/* The node's TCP and UDP sockets. Start it as {0}. */
struct socket_table {
    struct inet_socket {
        uint64_t inode;
        bool datagram, undelivered;
    } * at; /* sorted by inode */
    size_t count;
    bool failed; /* the table is incomplete */
};

/* What a process's descriptors show of its use of the network. */
struct transport {
    bool undelivered; /* a TCP socket is connecting, or has bytes that are not acknowledged */
    bool hidden;      /* it may send by a way whose queues cannot be seen, such as RDMA */
};

/* Reads the sockets of the caller's network namespace. `proc` is the path of /proc. */
void socket_table_read(struct socket_table *table, const char *proc);

/* Frees the table's memory. */
void socket_table_free(struct socket_table *table);

/* Looks at a process's descriptors, without opening any. If it cannot read them all, it sets both
 * members. */
struct transport transport_read(const char *proc, int pid, const struct socket_table *table);

/* Records this on a rank of `local`, which holds the world's ranks on one node. */
void transport_apply(struct world *local, struct rank_state *rank, struct transport transport);
