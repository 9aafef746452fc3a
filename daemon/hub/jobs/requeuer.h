/* Requeues batch jobs that a node's fault has made fail, as ipc/requeue.h describes. */
#pragma once

#include "ipc/step.h"

/* Starts the module, and looks again at the runs that had trouble just before the hub stopped. */
void requeuer_open(void);

/* Notes that this step has trouble, or is a script whose end is being delayed. */
void requeuer_notice(const struct step *step);

/* Forgets all runs. */
void requeuer_close(void);
