/* How many GPUs a job's options ask for. Slurm does not tell the nodes, and with --exclusive it
 * allocates more. */
#pragma once

#include "base/base.h"

/* The variable that carries the request from the submit side, as "OPTION=VALUE". */
#define FORWARDED_GPUS "SLURM_ROLLCALL_GPUS"

/* How many GPUs a request, such as "gres=gres/gpu:a100:2", asks for on a node with `tasks` of the
 * step's tasks, in a job of `nodes`. 0 if it names none, or is NULL. */
int64_t gpu_request_on_node(const char *request, int64_t nodes, int64_t tasks);
