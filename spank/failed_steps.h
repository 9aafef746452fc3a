/* Lets a batch step's slurmstepd know at once that one of its script's sruns has failed. So a
 * script that exits with 0 just afterwards can still be requeued, and one that passes on a crashed
 * step's status is not reported as a second crash. A false signal costs one question to the hub, or
 * a message while the hub is away. */
#pragma once

#include "base/base.h"

/* How an srun has ended. A crash is a failure too. */
enum srun_end { SRUN_FAILED, SRUN_CRASHED };

/* In slurmstepd: starts listening for one kind. */
void failed_steps_listen(int64_t job, enum srun_end end);

/* In srun, with its nonzero exit code: tells the job's batch step, if that is on this node. */
void failed_steps_signal(int64_t job, int exit_code);

/* In slurmstepd: whether any srun has signalled this, or may have failed unheard. */
bool failed_steps_any(enum srun_end end);
