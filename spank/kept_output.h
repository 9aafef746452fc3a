/* Keeps a batch job's output across a requeue.
 *
 * Slurm truncates the output files when a job starts again, before any hook knows that it is a
 * restart. So the run that is being requeued copies each to "FILE.rollcall-JOB", and the next run
 * copies it back and deletes it. All of it happens with the rights of the job's owner.
 */
#pragma once

#include "plugin.h"

/* In a batch step's slurmstepd, before it forks. */
void kept_output_open(int64_t job);

/* In the script's task, as its owner: notes the output files, and restores an earlier run's. */
void kept_output_task_starts(bool restarted);

/* In slurmstepd: saves what the files have gained since the last call. */
void kept_output_save(spank_t spank);
