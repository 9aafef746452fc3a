/* Records how each run of a job ended, for the search for suspects. */
#pragma once

#include "base/base.h"

/* Starts judging ended steps in the background. */
void outcomes_open(void);

/* Queues a step that has ended. Call it inside a transaction. */
void outcomes_notice_end(int64_t key);

/* Judges queued steps now. Call it outside a transaction. */
void outcomes_catch_up(void);

/* Stops the module. */
void outcomes_close(void);
