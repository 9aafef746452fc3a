/* Tells from a process's Python frames what it is in, and which line is its user's. No I/O. */
#pragma once

#include "proto/python_rank.h"
#include "proto/stacks_helper.h"

/* Sets the rank's `place`, `call`, `line` and `callers`. Returns a nonzero hash that changes when
 * the main thread moves, other than by polling for a rendezvous or a data loader. */
uint64_t python_place_read(const struct stack_process *process, struct python_rank *rank);

/* If the rank waits for its data loader and this descendant is the first worker seen to be
 * fetching a batch, sets `worker_pid` and `worker`. */
void python_place_add_worker(const struct stack_process *descendant, struct python_rank *rank);
