/* What the submit side passes to the nodes, in the job's environment. Slurm passes on a variable
 * that starts with SLURM_ even under --export=NONE. Any of them may be absent. */
#pragma once

#include "base/hostlist.h"

/* A list: the working directory that each component of the job asked for. */
#define FORWARDED_WORKDIRS "SLURM_ROLLCALL_WORKDIRS"
/* Set if a component uses --multi-prog. */
#define FORWARDED_MULTI_PROG "SLURM_ROLLCALL_MULTI_PROG"
/* Set if srun has a --task-prolog or a --task-epilog. */
#define FORWARDED_TASK_SCRIPT "SLURM_ROLLCALL_TASK_SCRIPT"
/* A list: srun's command as written, and the file that it stands for on the submit host. */
#define FORWARDED_PROGRAM "SLURM_ROLLCALL_PROGRAM"
/* Set if the submit side had an LD_LIBRARY_PATH. */
#define FORWARDED_HAD_LIBRARY_PATH "SLURM_ROLLCALL_HAD_LIBRARY_PATH"
/* A list: the command line of the mpirun that called srun. */
#define FORWARDED_MPIRUN "SLURM_ROLLCALL_MPIRUN"
/* Set if that mpirun discards srun's output, as Open MPI's does. */
#define FORWARDED_UNHEARD "SLURM_ROLLCALL_UNHEARD"
/* That mpirun's SLURM_TASKS_PER_NODE. */
#define FORWARDED_SLOTS "SLURM_ROLLCALL_SLOTS"

/* Set if the step or the batch script has one of pyxis's options for a container. slurmstepd
 * removes Slurm's own variables for those before the options are known to other plugins. */
#define FORWARDED_PYXIS "SLURM_ROLLCALL_PYXIS"

/* When the job was submitted, in milliseconds. It distinguishes jobs that have the same id. */
#define FORWARDED_SUBMITTED "SLURM_ROLLCALL_SUBMITTED"
/* The flags of the step that srun asks for: see ancestor_write_flags. */
#define FORWARDED_STEP_FLAGS "SLURM_ROLLCALL_STEP_FLAGS"
/* The steps that this srun itself runs in: see ancestors_parse. */
#define FORWARDED_ANCESTORS "SLURM_ROLLCALL_ANCESTORS"

/* Each item of a list ends with this. */
#define FORWARDED_END "\x1f"

/* Appends a list's items, and returns them as a vector that ends with NULL. */
char *const *forwarded_list(char *const *env, const char *name, struct names *items);

/* Whether a program of this name starts MPI ranks. */
bool forwarded_is_mpirun(const char *name);

/* Writes the file that Slurm would find for `name` here, if there is one and it is found in time.
 */
void forwarded_locate(const char *name, int64_t deadline, struct buf *path);
