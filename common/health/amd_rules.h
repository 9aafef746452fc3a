/* The rules for AMD GPUs. docs/checks.md lists them. */
#pragma once

#include "health/amd_tracker.h"

/* Reads the node's AMD GPUs, adds their findings and readings, and returns how many there are. It
 * makes the result unknown if one cannot be judged yet. A hung GPU is only marked in the facts. */
size_t amd_judge(struct check_pass *pass, struct amd_tracker *tracker, struct check_result *result);

/* Adds gpu.unresponsive for each GPU that amd_judge last found hung. */
void amd_judge_driver(struct check_pass *pass, struct check_result *result);
