/* Runs Slurm's commands, for what libslurm changes between releases. */
#pragma once

#include "lib/worker.h"

/* Shows lines in the job's salloc. */
struct worker *slurm_notify(int64_t job, const char *lines, work_callback *done, void *context);

/* Runs `scontrol show topology`. */
struct worker *slurm_show_topology(work_callback *done);

/* Gets the idle nodes, as a hostlist on each line. */
struct worker *slurm_idle_nodes(work_callback *done);

/* Gets a line for each job that runs on these nodes: "JOB UID NODES FIRST_COMPONENT". The last is
 * no number outside a heterogeneous job. */
struct worker *slurm_jobs_on(char *nodes, work_callback *done);

/* Gets the job's reason and state, as "REASON STATE". */
struct worker *slurm_job_state(int64_t job, work_callback *done, void *context);

/* Runs `rollcall hunt --json --drain` on these nodes, which allocates them with salloc. */
struct worker *slurm_run_hunt(const char *partition, char *nodes, work_callback *done);
