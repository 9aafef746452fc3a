/* Keeps the latest facts about a node's GPUs, and decides when the driver is asked for new ones.
 *
 * An open GPU cannot be reset. So the GPUs stay open only while a job runs on a node with no GPU
 * fault. Otherwise they are opened for each reading, and stay closed for most of the time.
 */
#pragma once

#include "gpu/facts.h"

/* The node's state when a reading is wanted. */
struct gpu_demand {
    int root;         /* holds sys/ */
    int64_t interval; /* between passes of the checks */
    bool job_running;
    bool faulty; /* a GPU has a fault, so someone may try a reset */
    bool urgent; /* the reading must not be put off */
};

struct gpu_reader;

/* `socket` is the path of the node daemon's socket, beside which root's helper keeps its file. A
 * node with no GPU gets no file and no helper. */
struct gpu_reader *gpu_reader_new(const char *socket);

/* Asks for a reading if one is due. True if it has: call gpu_reader_poll until it has come. */
bool gpu_reader_request(struct gpu_reader *reader, const struct gpu_demand *demand, int64_t now);

/* True if the facts have changed: a reading has come, or a call has become overdue. `timeout` is
 * probe_timeout. Never waits. */
bool gpu_reader_poll(struct gpu_reader *reader, int64_t timeout, int64_t now);

/* Whether a reading has been asked for, and has not come. */
bool gpu_reader_is_waiting(const struct gpu_reader *reader);

/* The latest facts. The pointer is valid until gpu_reader_free. */
const struct gpu_facts *gpu_reader_facts(const struct gpu_reader *reader);

/* Takes one reading with a new reader, for a program that runs once. It waits for at most four
 * timeouts, and leaves GPU_DRIVER_STARTING if the driver is only slow so far. */
void gpu_reader_read_once(struct gpu_reader *reader, int root, bool job_running, int64_t timeout);

/* Ends the helper without waiting for it, and frees the reader. Accepts NULL. */
void gpu_reader_free(struct gpu_reader *reader);
