/* Tells a running job's user of a slow rank whose cause is outside the job. It looks only at jobs
 * for which a node has such evidence. */
#pragma once

#include "proto/step_report.h"

/* Looks at the job soon, if the report has a cause outside it. `job` is the id that it is stored
 * under. */
void slow_monitor_notice(int64_t job, const struct step_report *report);

/* Forgets all jobs. */
void slow_monitor_close(void);
