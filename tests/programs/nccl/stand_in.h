/* A stand-in for NCCL, which needs no GPU. It loads a profiler plugin as NCCL does, and makes the
 * callbacks in the order of NCCL 2.30.7 (interface v5) or 2.27.7 (v4).
 *
 * A second thread is the GPU, with one stream, and the proxy thread too. Its kernels exchange a
 * token with each peer over UNIX sockets. They wait for ever if a peer differs or has gone. Peers
 * are connected on first use, which blocks the calling thread.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define MAX_MEMBERS 64

/* The one function that is exported as in NCCL. STAND_IN_NCCL_VERSION overrides its answer. */
int ncclGetVersion(int *version);

/* Call first. The ranks meet in `folder`. */
void nccl_start(const char *folder, int interface);

/* Returns when all members have called it with this id. */
struct comm *nccl_comm_init(uint64_t id, int size, int rank);

/* Waits for the GPU, and unloads the plugin with the last communicator. */
void nccl_comm_destroy(struct comm *comm);

/* Queues a call, such as "AllReduce" or "Send", on ncclFloat32. `peer` is a collective's root. */
void nccl_call(struct comm *comm, const char *function, size_t count, int peer);

/* ncclGroupStart. */
void nccl_group_start(void);

/* ncclGroupEnd. */
void nccl_group_end(void);

/* ncclGroupSimulateEnd, which launches nothing. */
void nccl_group_simulate_end(void);

/* Puts the calls from now on into the graph. */
void graph_begin_capture(void);

/* Ends that. */
void graph_end_capture(void);

/* Queues the graph's kernels. */
void graph_launch(void);

/* Queues a kernel of the program's own, which runs until the file exists. */
void gpu_compute_until(const char *file);

/* Keeps the next NCCL kernel from moving any data until the file exists. */
void fabric_stall_until(const char *file);

/* Waits until the GPU has run all that is queued. */
void gpu_synchronize(void);

/* Sleeps until the file exists. */
void wait_for_file(const char *file);
