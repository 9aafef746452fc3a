/* Lets a batch step's slurmstepd know at once that one of its script's sruns has failed, so that a
 * script that exits with 0 just afterwards can still be requeued. A false signal costs one question
 * to the hub. */
#pragma once

#include "base/base.h"

/* In slurmstepd: starts listening. */
void failed_steps_listen(int64_t job);

/* In srun: tells the job's batch step, if that is on this node. */
void failed_steps_signal(int64_t job);

/* In slurmstepd: whether any srun has signalled. */
bool failed_steps_any(void);
