/* Tells an salloc that holds a failing node with no step on it: see job/node_failure.h.
 *
 * No node knows of such a job. Each salloc that has Rollcall on names its job to the hub, which
 * keeps that in memory. When a node fails, Slurm says which of those jobs hold it.
 */
#pragma once

#include <sys/types.h>

#include "finding/finding.h"

/* The latest sallocs that are remembered: in all, and of one user. */
#define MAX_SALLOCS 16384
#define MAX_USER_SALLOCS 256

/* Takes a user's claim to have been granted this job just now. */
void salloc_notices_register(int64_t job, uid_t uid);

/* Takes the faults that have just been sent to a node for the first time. */
void salloc_notices_add(const char *node, const struct findings *faults);

/* Whether jobs that a new fault hit may still be about to be recorded. */
bool salloc_notices_are_pending(void);

/* Drops all work in progress. */
void salloc_notices_close(void);
