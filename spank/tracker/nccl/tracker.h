/* librollcall-nccl.so: an NCCL profiler plugin that records each communicator's calls on a page.
 * It starts no thread, allocates nothing for an event, and never reports a failure to NCCL.
 *
 * exports.c chooses between this plugin and another, comms.c keeps the table of communicators, and
 * events.c records the events.
 */
#pragma once

#include "../core/core.h"
#include "abi.h"
#include "ipc/nccl_page.h"

/* The private state of a communicator, and NCCL's context for it. NCCL allows one thread at a time
 * to make calls, one to launch them, and one to report on kernels. */
struct communicator {
    struct nccl_comm *shared;
    struct nccl_call *history;
    struct nccl_peer *peers; /* NULL if the table was full */
    int rank, size;
    uint32_t first_peer, peer_capacity;
    uint64_t closed_at; /* counts closes in the process; 0 while it is open */

    /* The calling thread's. */
    word api_group;               /* the handle of the GroupApi event of its latest call */
    uint32_t api_first;           /* its first call in that event */
    uint32_t api_groups;          /* GroupApi events that began on it */
    struct communicator *members; /* those with a call in the latest of these */
    struct communicator *next_member;
    uint32_t group;
    int broadcast_root; /* in that group, or ANYONE */

    /* The launching thread's. */
    uint32_t launched, checked;

    /* The kernel thread's: N is at N % NCCL_HISTORY once call N has ended. */
    _Alignas(64) uint32_t ended[NCCL_HISTORY];
};

/* The table, in the order of the page's. */
extern HIDDEN struct communicator communicators[NCCL_COMMS];

/* Whether kernel events are asked for. It is set when the library loads, and never changes. */
extern HIDDEN bool kernel_events;

/* Whether NCCL_ALLGATHERV_ENABLE=0 makes NCCL treat broadcasts like the other collectives. */
extern HIDDEN bool broadcasts_as_collectives;

/* NCCL's version, as 23007 for 2.30.7; 0 if it does not export ncclGetVersion. */
extern HIDDEN int nccl_version;

/* This plugin, for each interface. */
extern HIDDEN const struct nccl_profiler profiler_v4, profiler_v5;

/* Adds a communicator, and the page with the first one. NULL if it is not tracked. */
struct communicator *communicator_open(int interface, uint64_t id, int nodes, int size, int rank);

/* Marks it closed. Accepts NULL. */
void communicator_close(struct communicator *comm);
