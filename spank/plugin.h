/* rollcall.so, the SPANK plugin.
 *
 * A hook that fails in slurmstepd can drain the node, and then the next node, so no hook here can
 * fail: they all return void. No hook waits for the daemon past DAEMON_DEADLINE, and none runs
 * anything of the user's as root. There is no job prolog or epilog hook, since merely exporting
 * one costs another slurmstepd on each node for each job.
 */
#pragma once

#include <pthread.h>
#include <stdint.h>
#include <sys/types.h>

#include <slurm/spank.h>

#include "ipc/step.h"

enum mode { MODE_OFF, MODE_WARN, MODE_STRICT };

enum on_hang { HANG_REPORT, HANG_CANCEL, HANG_OFF };

struct options {
    enum mode mode;
    enum on_hang hang;
    bool report;
    int64_t check_in;
};

/* options.c */
void options_register(spank_t spank);
void options_forward(void); /* on the submit side, once the options are read */
struct options options_in_force(char *const *env);

/* local.c: in srun */
void local_step_starts(spank_t spank, const char *socket_path);

/* Runs `rollcall untold` with these arguments, up to a NULL, and shows the user its answer. */
void local_tell_untold(const char *const *arguments, char *const *env);

/* Starts a thread that takes none of its process's signals. 0 or a negative errno. */
int thread_start(pthread_t *thread, void *(*run)(void *));

/* roll.c: in srun. `step` is its name, and is kept. */
void roll_begin(const char *step, size_t node_count, int64_t check_in);

/* As srun exits. True if it has failed with nodes that never answered, and has told the user. */
bool roll_end(bool failed);

/* nested.c: from init_post_opt. If `enabled`, tells the tasks which steps they run in, and watches
 * for this srun's step being blocked by those. Otherwise removes what an outer srun passed on. */
void nested_begin(bool enabled);

/* From local_user_init: ends the watch, and withdraws what it has reported. */
void nested_step_created(void);

/* allocator.c: in salloc and sbatch */
void allocator_starts(void);

/* forward.c: in srun, salloc and sbatch, from init_post_opt */
void forward_launch(spank_t spank);

/* In local_user_init. Open MPI's mpirun starts the ranks of its own node without Slurm. True, with
 * that node's launch fields, if this srun is such an mpirun's and runs on a node of the job. */
bool forward_check_own_node(spank_t spank, struct buf *fields);

/* remote.c: in slurmstepd */
void remote_step_opens(spank_t spank, const char *socket_path);
void remote_task_forked(spank_t spank);
void remote_task_ended(spank_t spank);
void remote_step_closes(void);

/* NULL if Rollcall leaves this step alone. */
const struct step *remote_step(void);

/* preload.c: `step` is NULL if it is to have no tracker. */
void preload_arrange(spank_t spank, const struct step *step, const char *socket_path);

/* task.c: in a task, as the user, just before exec */
void task_starts(spank_t spank);
